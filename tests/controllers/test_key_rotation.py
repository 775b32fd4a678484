import subprocess
from ipaddress import ip_address

from cryptography import x509

from harness import Traffic, until
from harness.certificates import Authority
from harness.fleet import Role
from harness.server import HOTSEAT, send
from hotseat.wire.tokens import new_private_pem

ADMIN = {"Authorization": "Bearer admin"}


def test_a_new_key_signs_only_once_the_last_controller_has_read_it(fleet):
    first = new_private_pem()
    files = {name: fleet.folder / f"{name}.pem" for name in "ab"}
    for name, file in files.items():
        file.write_bytes(first)
        fleet.start_controllers(name, more=["--signing-key", file])
    routers, (a, b) = fleet.start_routers("a", "b"), fleet.controllers.values()
    fleet.declare(2, auth="token")
    fleet.await_warm(2)

    def token_from(role):
        query = f"namespace={fleet.namespace}&function=app&tenant=acme"
        return send(role.api_port, "POST", f"/api/v1/tokens?{query}", ADMIN).json["token"]

    def call(router, token):
        return send(router.port, "GET", f"/fn/app.{fleet.namespace}/", {"X-Hotseat-Token": token})

    def states(role):
        return [(key["state"], key["missingAt"]) for key in fleet.items(role, "keys")]

    old = token_from(a)
    calls = (
        lambda: call(routers[1], token_from(a)),
        lambda: call(routers[0], token_from(b)),
        lambda: call(routers[1], old),
    )
    with Traffic(lambda number: calls[number]()) as traffic:
        rotate = [*HOTSEAT, "keys", "rotate", "--key-file", files["a"]]
        subprocess.run(rotate, env=fleet.env, check=True)
        assert states(a) == [("Pending", ["b"]), ("Signing", [])]
        traffic.let_through(30)

        files["b"].write_bytes(files["a"].read_bytes())
        for role in (a, b):
            until(lambda role=role: states(role) == [("Signing", []), ("Trusted", [])])
        traffic.let_through(30)
    assert traffic.failures == []
    assert fleet.items(a, "keys")[1]["pools"] == [f"python.{fleet.namespace}"]

    new = token_from(b)
    for file in files.values():
        file.write_bytes(file.read_bytes().removesuffix(first))
    for router in routers:
        until(lambda router=router: call(router, old).status == 401)
        assert call(router, new).status == 200
    assert [state for state, _ in states(a)] == ["Signing", "Retired"]


def test_a_controller_and_a_router_speak_tls_and_take_the_read_only_token(fleet):
    authority = Authority(fleet.folder)
    authority.issue(x509.IPAddress(ip_address("127.0.0.1")))
    fleet.env["HOTSEAT_READ_ONLY_TOKEN"] = "reader"
    fleet.start_controllers("a", apart=True, more=authority.options)
    (controller,), tls = fleet.controllers.values(), authority.context()
    link = f"127.0.0.1:{controller.link_port}"
    arguments = ["router", "--controller", link, "--port", 0, "--host", "0.0.0.0"]
    fleet.routers.append(router := Role(fleet, "router", [*arguments, *authority.options]))
    (port,) = router.await_line(r"serves on https://.*:(\d+)")

    fleet.declare(0)

    router.await_line(rf'warning: listening on 0.0.0.0, .* "app.{fleet.namespace}" as any tenant')
    assert send(port, "GET", f"/fn/app.{fleet.namespace}/", {}, tls=tls).status == 200
    reader = {"Authorization": "Bearer reader"}
    assert send(controller.api_port, "GET", "/api/v1/server", reader, tls=tls).json["readOnly"]
    assert send(controller.api_port, "POST", "/api/v1/apply", reader, tls=tls).status == 403
