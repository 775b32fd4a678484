from harness import until
from harness.collector import PROMPTLY, Collector, new_context
from harness.manifests import hibernation
from harness.registry import Registry
from harness.server import send
from harness.snapshot_stores import RegistryPlace
from harness.stand_in_agents import Agents

NAMES = ("home", "owner")


def test_a_wake_by_another_controller_is_one_trace_and_one_timeline(fleet, tmp_path):
    with Registry(tmp_path) as registry, Collector() as collector:
        place = RegistryPlace(registry)
        fleet.pods.keeping = Agents(place)
        fleet.env |= {**PROMPTLY, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        fleet.declare(warm=2, state="workspace")
        fleet.start_controllers(
            *NAMES, more=["--registry", f"http://{registry.host}/{place.prefix}"]
        )
        [router] = fleet.start_routers("home")
        [tenant] = fleet.tenants_of("owner", NAMES, 1)
        assert fleet.call(router, tenant).status == 200

        def described(kind):
            text = fleet.lab.kubectl("describe", kind, "-n", fleet.namespace)
            return text.partition("Events:")[2]

        fleet.lab.apply(hibernation(namespace=fleet.namespace, tenant=tenant))
        until(lambda: "HibernationHibernated" in described("hibernation"), 60)
        fleet.lab.kubectl("delete", "hibernation", "hold", "-n", fleet.namespace)

        def answered():
            trace, _, headers = new_context()
            headers |= {"X-Hotseat-Function": f"app.{fleet.namespace}", "X-Hotseat-Tenant": tenant}
            answer = send(router.port, "GET", "/", headers)
            return answer.error != "held" and (trace, answer)

        trace, answer = until(answered)
        assert answer.start == "woken"
        assert ", wake;dur=" in answer.headers["Server-Timing"]
        spans = collector.trace(trace, "queue", "wake", "restore")
        assert spans["restore"].parent == spans["wake"].id
        assert spans["wake"].parent == spans["queue"].id
        assert spans["queue"].links == [spans["wake"].id]
        owner = fleet.controllers["owner"].process.pid
        assert spans["wake"].resource["service.instance.id"].endswith(f"/{owner}")

        def timeline(role):
            query = f"events?namespace={fleet.namespace}&function=app&tenant={tenant}"
            return {event["reason"] for event in fleet.items(role, query)}

        for role in fleet.controllers.values():
            story = {"Claimed", "Hibernated", "HibernationHibernated", "Woken"}
            until(lambda role=role, story=story: timeline(role) >= story)
        assert f'tenant "{tenant}": claimed {answer.instance}' in described("function")
        fleet.pods.run(place.close())
