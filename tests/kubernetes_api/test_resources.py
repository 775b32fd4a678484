import json
from functools import partial

import pytest
import yaml
from msgspec.structs import replace

from harness import function, pool
from harness.backends import MERGE, eventually, resource
from harness.lab import CHART, PROJECT
from hotseat.api import changes
from hotseat.backends.kubernetes import crds
from hotseat.backends.protocols import Conflict
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Function
from hotseat.model.keys import Key
from hotseat.model.pools import Pool, PoolStatus
from hotseat.model.resources import ready_condition

pytestmark = pytest.mark.anyio


def path_of(document, named=True):
    metadata = document["metadata"]
    plural = f"/apis/hotseat.dev/v1/namespaces/{metadata['namespace']}/{document['kind'].lower()}s"
    return f"{plural}/{metadata['name']}" if named else plural


def post(lab, document, query=""):
    return lab.api("POST", f"{path_of(document, False)}?fieldValidation=Strict{query}", document)


def patch(lab, document, **change):
    answer = lab.api("PATCH", path_of(document), change, MERGE)
    assert answer.status == 200, answer
    return answer.json


def ready(lab, document):
    conditions = lab.api("GET", path_of(document)).json.get("status", {}).get("conditions")
    return conditions[0] if conditions else None


def test_the_charts_crds_are_those_of_the_model():
    committed = {path.name: path.read_text() for path in (CHART / "crds").iterdir()}
    cure = "run: python -m hotseat.backends.kubernetes.crds deploy/chart/crds"
    assert committed == crds.files(), cure


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (pool(runtime="java"), "Unsupported value"),
        (pool(maxInstances=0), "greater than or equal to 1"),
        (pool(warm={"max": 1}), "max is below min"),
        (pool(startTimeout="soon"), "spec.startTimeout"),
        (pool(resources={"memory": "1 GB"}), "spec.resources.memory"),
        (pool("with.dot"), "metadata.name"),
        (function(idelTimeout="5s"), "unknown field"),
        (function(timeout="never"), "spec.timeout"),
        (function(timeout=-1), "spec.timeout"),
        (function(pool=None), "spec.pool: Required"),
        (function(scale={"min": 11}), "min is above max"),
        (function(code={"url": "https://example.com/a.zip"}), "url needs sha256"),
    ],
)
def test_the_server_refuses_a_mistake_that_the_schema_can_see(lab, document, words):
    answer = post(lab, document, "&dryRun=All")
    assert answer.status in (400, 422)
    assert words in answer.json["message"]


def test_the_examples_pass_the_schema(lab):
    texts = [path.read_text() for path in (PROJECT / "examples").rglob("*.yaml")]
    documents = [d for text in texts for d in yaml.safe_load_all(text) if d and "spec" in d]
    assert documents
    for document in documents:
        document["metadata"]["namespace"] = "default"
        assert (answer := post(lab, document, "&dryRun=All")).status == 201, answer


async def test_loose_spellings_mean_what_they_mean_on_one_machine(lab, namespace, connect):
    store = (await connect()).store
    for document in [
        pool("a", namespace, preload="json", resources={"cpu": 0.5, "memory": 1000}),
        pool("b", namespace, runtime="http", command=["node", 8080], startTimeout=1.5),
        function("c", namespace, env={"N": 5, "ON": True}, idleTimeout="1h 30m", timeout=90),
        function("d", namespace, env=[{"name": "N", "value": 5}]),
        function(
            "e", namespace, routes=[{"host": "API.example.com", "methods": "get", "tenant": 7}]
        ),
    ]:
        assert (answer := post(lab, document)).status == 201, answer
        assert answer.json["spec"] == document["spec"], "the schema added defaults"
        expected = resource(document)
        cache = store.watch(type(expected))
        stored = await eventually(partial(cache.get, expected.key))
        assert stored.spec == expected.spec
        await store.write([stored])
        assert cache[expected.key] == stored


async def test_relative_paths_are_left_as_written(lab, namespace, connect):
    post(lab, function("app", namespace, code={"path": "../app"}, envFrom=[{"file": ".env"}]))
    post(lab, pool("python", namespace, python=".venv/bin/python"))
    store = (await connect()).store
    spec = store.watch(Function)[Key(namespace, "app")].spec
    assert (spec.code.path, spec.env_from[0].file) == ("../app", ".env")
    assert store.watch(Pool)[Key(namespace, "python")].spec.python == ".venv/bin/python"


async def test_a_resource_that_never_was_valid_says_so_and_can_be_replaced(lab, namespace, connect):
    document = pool(namespace=namespace, env={"PORT": 1})
    post(lab, document)
    store = (await connect()).store
    condition = await eventually(lambda: ready(lab, document))
    assert (condition["status"], condition["reason"]) == ("False", "Invalid")
    assert condition["message"].startswith(
        f'Pool "python.{namespace}": spec.env.PORT: Hotseat sets'
    )
    assert not store.watch(Pool)
    shown = lab.kubectl("get", "hotseat", "-n", namespace).split()
    assert {"READY", "WARM", "False", "Invalid"} <= set(shown)
    await changes.apply(store, [resource(pool(namespace=namespace))])
    assert store.watch(Pool)[Key(namespace, "python")].spec.env == {}


async def test_a_resource_that_turns_invalid_keeps_its_last_valid_spec(lab, namespace, connect):
    store, key = (await connect()).store, Key(namespace, "python")
    pools, document = store.watch(Pool), pool(namespace=namespace, env={"A": "1"})
    await store.write([resource(document)])
    patch(lab, document, spec={"env": {"PORT": "1"}})
    await eventually(lambda: ready_condition(pools[key]))
    assert pools[key].spec.env == {"A": "1"}
    await store.write_status(replace(pools[key], status=PoolStatus(warm=2)))
    version = pools[key].metadata.resource_version
    await store.write_status(replace(pools[key], status=PoolStatus(warm=2)))
    assert pools[key].metadata.resource_version == version
    assert (pools[key].status.warm, ready(lab, document)["reason"]) == (2, "Invalid")
    with pytest.raises(InvalidInput, match="corrected"):
        await changes.restart(store, pools[key])
    await changes.apply(store, [resource(document)])
    await store.write_status(replace(pools[key], status=PoolStatus(warm=2)))
    assert lab.api("GET", path_of(document)).json["spec"] == {"env": {"A": "1"}}
    assert ready(lab, document) is None


async def test_a_new_controller_takes_an_invalid_pools_last_good_spec(lab, namespace, connect):
    document = pool(namespace=namespace, env={"PORT": "1"})
    post(lab, document)
    status = {"lastGood": {"revision": "r1", "spec": {"env": {"A": "1"}}}}
    lab.api("PATCH", f"{path_of(document)}/status", {"status": status}, MERGE)
    pools = (await connect()).store.watch(Pool)
    assert pools[Key(namespace, "python")].spec.env == {"A": "1"}
    assert (await eventually(lambda: ready(lab, document)))["reason"] == "Invalid"


@pytest.mark.parametrize("levels", [500, 1500])
async def test_a_resource_nested_too_deeply_harms_no_other(lab, namespace, connect, levels):
    watching = (await connect()).store
    document = pool("deep", namespace, podTemplate={"a": "NESTED", "b": '"]}'})
    text = json.dumps(document).replace('"NESTED"', "[" * levels + "]" * levels)
    lab.kubectl("create", "--raw", path_of(document, False), "-f", "-", stdin=text)
    post(lab, pool("fine", namespace))
    for store in (watching, (await connect()).store):
        assert list(await eventually(partial(store.watch, Pool))) == [Key(namespace, "fine")]
    await eventually(lambda: b"limit of 32 levels" in lab.api("GET", path_of(document)).body)


async def test_what_others_added_survives_our_writes(lab, namespace, connect):
    store, key = (await connect()).store, Key(namespace, "python")
    document = pool(namespace=namespace)
    document["metadata"]["labels"] = {"ours": "1"}
    await store.write([resource(document)])
    uid = lab.api("GET", f"/api/v1/namespaces/{namespace}").json["metadata"]["uid"]
    theirs = {
        "labels": {"theirs": "1"},
        "annotations": {"note": "1", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
        "finalizers": ["example.com/hold"],
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": uid}
        ],
    }
    patch(lab, document, metadata=theirs)
    await eventually(lambda: "theirs" in store.watch(Pool)[key].metadata.labels)
    await changes.restart(store, store.watch(Pool)[key])
    await changes.apply(store, [resource(pool(namespace=namespace, maxInstances=5))])
    assert lab.api("GET", path_of(document)).json["metadata"].items() >= theirs.items()

    await store.delete(store.watch(Pool)[key])
    assert not store.watch(Pool)
    with pytest.raises(Conflict, match=r"waits for example\.com/hold"):
        await store.write([resource(document)])
    patch(lab, document, metadata={"finalizers": None})


async def test_one_refusal_keeps_the_whole_write_from_happening(lab, namespace, connect):
    store = (await connect()).store
    good, bad = pool(namespace=namespace), function(namespace=namespace)
    bad["metadata"]["labels"] = {"team": "not a label"}
    with pytest.raises(InvalidInput, match=r"metadata\.labels"):
        await store.write([resource(good), resource(bad)])
    assert lab.api("GET", path_of(good)).status == 404


async def test_an_unseen_status_is_no_conflict_but_an_unseen_spec_is(
    lab, namespace, connect, relay
):
    store, document = (await connect(relay.kubeconfig)).store, pool(namespace=namespace)
    await store.write([resource(document)])
    relay.hold_watches()
    lab.api("PATCH", f"{path_of(document)}/status", {"status": {"warm": 1}}, MERGE)
    await changes.apply(store, [resource(pool(namespace=namespace, maxInstances=5))])
    patch(lab, document, spec={"maxInstances": 6})
    pools, key = store.watch(Pool), Key(namespace, "python")
    with pytest.raises(Conflict):
        await store.write([replace(pools[key], spec=replace(pools[key].spec, max_instances=7))])
    assert (pools[key].spec.max_instances, pools[key].status.warm) == (6, 1)

    patch(lab, document, spec={"maxInstances": 8})
    await changes.apply(store, [resource(pool(namespace=namespace, maxInstances=9))])
    assert lab.api("GET", path_of(document)).json["spec"] == {"maxInstances": 9}
