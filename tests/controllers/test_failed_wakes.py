from aiohttp import web

from harness.registry import Registry


def test_a_failed_wake_is_answered_while_its_pod_is_still_going(fleet, tmp_path):
    async def refuse(pod, request):
        return web.json_response({"summary": "it cannot", "kind": "start-failed"}, status=409)

    with Registry(tmp_path) as registry:
        fleet.pods.keeping = refuse
        fleet.declare(warm=1, state="workspace")
        fleet.start_controllers("a", more=["--registry", registry.url])
        [router] = fleet.start_routers("a")
        fleet.kubelet.switch(finishes=False)
        assert fleet.call(router, "acme").error == "start-failed"
