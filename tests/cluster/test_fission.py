from harness import APPS, function, pool

READER = """
from pathlib import Path
def read():
    files = ["/secrets/own/shop/KEY", "/configs/own/shop/mode"]
    return [Path(file).read_text() for file in files]
"""


def test_a_fission_server_finds_its_port_code_secrets_and_config_maps(project, installation):
    project.kubectl("create", "secret", "generic", "shop", "--from-literal=KEY=s3cret")
    project.kubectl("create", "configmap", "shop", "--from-literal=mode=fast")
    command = ["python", "-c", (APPS / "fission_server" / "server.py").read_text()]
    files = [
        {"secret": "shop", "mountPath": "/secrets/own/shop"},
        {"configMap": "shop", "mountPath": "/configs/own/shop"},
    ]
    project.apply(
        pool(runtime="fission", image=installation.image, command=command, warm={"min": 0}),
        function(code={"inline": READER}, handler="main.read", envFrom=files),
    )

    first, second = project.served(), project.served()

    assert first.json["result"] == ["s3cret", "fast"]
    assert first.instance == second.instance
    assert [order["filepath"] for order in second.json["orders"]] == ["/userfunc/deployarchive"]
    assert project.call("/v2/specialize").error == "forbidden"
