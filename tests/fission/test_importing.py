import base64
import json

import pytest
import yaml
from click.testing import CliRunner

from hotseat.cli.importing import import_
from hotseat.model import manifest
from hotseat.model.errors import InvalidInput


def resource(kind, name, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace, "creationTimestamp": None}
    return {"apiVersion": "fission.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def environment(**spec):
    return resource("Environment", "py", **{"version": 2, "runtime": {"image": "env:1"}, **spec})


def function(namespace="default", **spec):
    package = {"packageref": {"name": "pkg", "namespace": "default"}, "functionName": "a.main"}
    env = {"name": "py", "namespace": "default"}
    return resource("Function", "hello", namespace, environment=env, package=package, **spec)


def package(content=b"def main(): ...", **archive):
    literal = {"type": "literal", "literal": base64.b64encode(content).decode(), "checksum": {}}
    return resource("Package", "pkg", deployment=archive or literal, source={"checksum": {}})


def trigger(name, **spec):
    return resource("HTTPTrigger", name, functionref={"type": "name", "name": "hello"}, **spec)


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """The specs of what it prints, which must be valid, and the lines of its standard error."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs").mkdir()

    def run(*resources, arguments=("specs",), stdin=None):
        (tmp_path / "specs" / "all.yaml").write_text(yaml.safe_dump_all(resources))
        done = CliRunner().invoke(import_, ["fission", *arguments], stdin, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        manifest.read(done.stdout.encode(), "output", tmp_path)
        notes = [line for line in done.stderr.splitlines() if "direct: true" not in line]
        return [each["spec"] for each in yaml.safe_load_all(done.stdout)], notes

    return run


def test_what_is_left_unsaid_gets_fissions_defaults(imported):
    (pool, hello), notes = imported(environment(), package(), function())

    assert (pool["warm"], pool["startTimeout"], pool["maxInstances"]) == ({"min": 3}, "120s", 503)
    assert hello == {
        "pool": "py",
        "code": {"inline": "def main(): ..."},
        "handler": "a.main",
        "fission": {"version": 2},
        "concurrency": 1,
        "scale": {"max": 500},
        "idleTimeout": "120s",
        "timeout": "60s",
        "queue": {"timeout": "120s"},
        "direct": True,
    }
    assert notes == []


def test_settings_secrets_and_triggers_carry_over(imported):
    container = {"name": "", "env": [{"name": "MODE", "value": "007"}], "resources": {}}
    (pool, hello), notes = imported(
        environment(version=3, poolsize=250, runtime={"image": "env:1", "container": container}),
        package(),
        function(Concurrency=4, requestsPerPod=8, secrets=[{"name": "s"}], configmaps=None),
        trigger("a", relativeurl="/a/{id:[0-9]+}", method="POST", methods=["GET"]),
        trigger("b", prefix="/b", keepPrefix=True, method="GET"),
    )

    assert (pool["warm"], pool["env"]) == ({"min": 250}, {"MODE": "007"})
    assert (hello["concurrency"], hello["scale"]) == (8, {"max": 4})
    assert hello["envFrom"] == [{"secret": "s", "mountPath": "/secrets/default/s"}]
    assert hello["routes"] == [
        {"path": "/a/{id:[0-9]+}", "stripPrefix": True, "methods": ["GET", "POST"]},
        {"prefix": "/b", "stripPrefix": False, "methods": ["GET"]},
    ]
    assert notes == []


def test_a_deployment_scales_by_its_share_of_the_cpu_request(imported):
    strategy = {"ExecutorType": "newdeploy", "MinScale": 1, "MaxScale": 5, "TargetCPUPercent": 50}
    (_, hello), notes = imported(
        environment(resources={"requests": {"cpu": "200m", "memory": "64Mi"}}),
        package(),
        function(InvokeStrategy={"ExecutionStrategy": strategy}),
    )

    assert hello["scale"] == {"min": 1, "max": 5, "targetCpu": "100m", "downAfter": "120s"}
    assert (hello["idleTimeout"], notes) == ("never", [])


def test_an_upload_becomes_a_path_to_exactly_its_files(imported, tmp_path):
    (tmp_path / "app").mkdir()
    for name in ("a.py", "b.py", "notes.txt"):
        (tmp_path / "app" / name).touch()
    upload = {"kind": "ArchiveUploadSpec", "name": "up", "include": ["app/*.py"]}

    (_, hello), notes = imported(environment(), upload, package(url="archive://up"), function())

    assert (hello["code"]["path"], hello["code"]["exclude"][-1]) == ("app", "/notes.txt")
    assert notes == []


def test_kubectls_list_is_read_and_its_embedded_zip_is_saved(imported, tmp_path):
    items = [environment(), package(b"PK\3\4\xff"), function("team")]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})

    (*pools, hello), _ = imported(arguments=["-", "--save-archives", "zips"], stdin=listing)

    assert (tmp_path / hello["code"]["path"]).read_bytes() == b"PK\3\4\xff"
    assert (len(pools), hello["pool"]) == (2, "py-default")


def test_everything_that_is_left_out_is_listed(imported):
    (_, hello), notes = imported(
        environment(builder={"image": "builder:1"}),
        package(url="https://example.com/a.zip"),
        function(novelty={"on": True}, unset={"count": 0}),
        trigger("a", relativeurl="/{a:(?=b)}", method="GET"),
        trigger("b", relativeurl="/b", method="GET", createingress=True, corsConfig={"a": "b"}),
        resource("MessageQueueTrigger", "queue", topic="t"),
    )

    expected = ["builder", "checksum", "novelty", "looks around", "Ingress", "corsConfig", "Queue"]
    assert len(notes) == len(expected)
    for word, note in zip(expected, notes, strict=True):
        assert word in note
        assert note.startswith("specs/all.yaml:")
    assert [route["path"] for route in hello["routes"]] == ["/b"]


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ([], "holds no resource of Fission's"),
        (["text"], "this is not a resource"),
        ([environment(poolsize="many")], r'all.yaml:\d+: Environment "py": spec.poolsize: "many"'),
        ([environment(runtime=["a"])], "spec.runtime: is not a mapping"),
    ],
)
def test_input_that_cannot_be_read_is_refused_with_its_place(imported, resources, message):
    with pytest.raises(InvalidInput, match=message):
        imported(*resources)


def test_an_environments_settings_merge_wherever_they_are_given(imported):
    own = {"name": "py", "env": [{"name": "A", "value": "old"}, {"name": "B", "value": "b"}]}
    runtime = {
        "image": "env:1",
        "container": {
            "env": [{"name": "A", "value": "a"}],
            "resources": {"requests": {"cpu": "1"}},
        },
        "podspec": {"securityContext": {"fsGroup": 5}, "containers": [own, {"name": "fetcher"}]},
    }
    resources = {"requests": {"memory": "1Gi"}}

    (pool,), notes = imported(environment(runtime=runtime, resources=resources))

    assert pool["env"] == {"A": "a", "B": "b"}
    assert pool["podTemplate"]["spec"] == {
        "securityContext": {"runAsUser": 65532, "fsGroup": 5},
        "containers": [{"name": "app", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}],
    }
    assert any("sidecar" in note for note in notes)


def test_a_copied_pool_does_not_take_the_place_of_another(imported):
    namesake = resource(
        "Environment", "py-default", "shop", version=2, runtime={"image": "other:1"}
    )

    specs, _ = imported(environment(), namesake, package(), function("shop"))

    assert sorted(spec["image"] for spec in specs if "image" in spec) == [
        "env:1",
        "env:1",
        "other:1",
    ]
    assert specs[-1]["pool"].startswith("py-default-")


def test_a_glob_takes_hidden_files_and_names_those_that_stay_out(imported, tmp_path):
    (tmp_path / "shop").mkdir()
    for name in ("a.py", ".config.json", ".env"):
        (tmp_path / "shop" / name).touch()
    upload = {"kind": "ArchiveUploadSpec", "name": "shop", "include": ["shop/*"]}

    (_, hello), notes = imported(
        environment(), upload, package(type="url", url="archive://shop"), function()
    )

    assert hello["code"] == {"path": "shop"}
    assert any(".env" in note for note in notes)
