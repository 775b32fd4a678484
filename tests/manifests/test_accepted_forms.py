"""Manifests as people save them give the same result as clean ones."""

import json
from pathlib import Path

import pytest
import yaml

from hotseat.model.functions import DEFAULT_EXCLUDE, Function
from hotseat.model.manifest import read, yaml_syntax
from hotseat.model.pools import Pool
from hotseat.model.values import from_json, to_json

FOLDER = Path("/project")
CLEAN = """\
apiVersion: hotseat.dev/v1
kind: Pool
metadata: {name: python}
spec:
  runtime: python
  preload: [numpy]
  warm: {min: 1, max: 3}
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: hello
spec:
  pool: python
  code:
    inline: |
      one
      two
  env: {GREETING: "café 🔥"}
  routes:
    - {host: example.com, prefix: /api, stripPrefix: true, methods: [GET]}
  timeout: 90s
"""
PLAIN = list(yaml.safe_load_all(CLEAN))
EXPECTED = [from_json(json.dumps(each), Pool | Function) for each in PLAIN]


def resources(text, source="app.yaml", folder=FOLDER):
    data = text if isinstance(text, bytes) else text.encode()
    return [declared.resource for declared in read(data, source, folder)]


def spec(kind, text, folder=FOLDER):
    head = f"apiVersion: hotseat.dev/v1\nkind: {kind}\nmetadata: {{name: a}}\nspec: "
    return resources(head + text, folder=folder)[0].spec


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_unicode_encoding_reads_alike(encoding, mark):
    assert resources((mark + CLEAN).encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("clean", "saved"),
    [
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("---\n", "---\n---\n# nothing\n...\n---\nnull\n---\n{}\n---\n"),
        ("---\n", "---\n\ufeff"),
        ("kind: Pool", "kind: POOL"),
        ("runtime: python", "runtime: Python"),
        ("runtime: python", "runtime:\n  env:\n  image: ''"),
        ("runtime: python", "resources: ~\n  env: []\n  startTimeout: null"),
        ("[numpy]", "numpy"),
        ("min: 1, max: 3", "min: '1', max: 3.0"),
        ("min: 1, max: 3", "min: !!int '1', <<: [{max: 3, min: 2}, {max: 9}]"),
        ("stripPrefix: true", "stripPrefix: 'True'"),
        ("stripPrefix: true", "stripPrefix: yes"),
        ("[GET]", "get"),
        ("example.com", "Example.COM."),
        ("/api", "/api/"),
        ("90s", "90"),
        ("90s", "9.0E+01"),
        ("90s", "1m30s"),
        ('{GREETING: "café 🔥"}', '[{name: GREETING, value: "café 🔥"}]'),
        ("spec:\n  pool: python", "x-base: &base {pool: python}\nspec:\n  <<: *base"),
    ],
)
def test_another_spelling_reads_alike(clean, saved):
    assert clean in CLEAN
    assert resources(CLEAN.replace(clean, saved)) == EXPECTED


@pytest.mark.parametrize("source", ["app.json", "request"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PLAIN),
        json.dumps(PLAIN, indent="\t"),
        json.dumps({"items": PLAIN}, ensure_ascii=False),
        json.dumps({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": PLAIN}),
        json.dumps(
            [
                {"kind": "PoolList", "items": PLAIN[:1]},
                {"kind": "FunctionList", "items": PLAIN[1:]},
            ]
        ),
        "\n".join(map(json.dumps, PLAIN)),
        "// mine\n" + json.dumps(PLAIN).replace('"max": 3', '"max": 3 /* at most */,'),
    ],
    ids=["array", "tabs", "items", "list", "typed lists", "several values", "comments"],
)
def test_json_reads_like_yaml(text, source):
    assert resources(text, source) == EXPECTED


def test_yaml_that_begins_like_json_is_still_yaml():
    assert resources(yaml.safe_dump(PLAIN, default_flow_style=True)) == EXPECTED
    assert resources("\n---\n".join(json.dumps(p, ensure_ascii=False) for p in PLAIN)) == EXPECTED


def test_the_parser_without_libyaml_reads_alike(monkeypatch):
    monkeypatch.setattr(yaml_syntax, "_LOADER", yaml.SafeLoader)
    assert resources(CLEAN.replace("runtime: python", "runtime:")) == EXPECTED


def test_what_a_server_added_is_dropped():
    added = {
        "uid": "7c1f",
        "resourceVersion": "41",
        "generation": 3,
        "creationTimestamp": "2030-01-01T00:00:00Z",
        "managedFields": [{"fieldsV1": {"f:spec": {}}}],
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
    }
    items = [p | {"metadata": p["metadata"] | added, "status": {"new": 1}} for p in PLAIN]
    assert resources(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items})) == (
        EXPECTED
    )


@pytest.mark.parametrize("text", ["", "# later\n", "---\n", "[]", "kind: List\nitems: []"])
def test_a_manifest_may_declare_nothing(text):
    assert resources(text) == []


def test_variables_and_arguments_keep_their_text():
    function = spec(
        "Function",
        "{pool: p, command: [run, 1.10, 007, yes], "
        "env: {A: 1.10, B: 007, C: yes, D: True, E: , F: null, G: 'null', 1: 2030-01-01}}",
    )
    assert function.command == ("run", "1.10", "007", "yes")
    texts = ["1.10", "007", "yes", "True", "", "", "null", "2030-01-01"]
    assert function.env == dict(zip("ABCDEFG1", texts, strict=True))


def test_a_pod_template_keeps_the_types_kubernetes_would_see():
    template = spec("Pool", "{podTemplate: {a: [1, 1.5, '1', true, null, x], b: {}}}").pod_template
    assert json.dumps(template) == '{"a": [1, 1.5, "1", true, null, "x"], "b": {}}'


def test_an_empty_exclude_list_differs_from_an_empty_field():
    assert spec("Function", "{pool: p, code: {path: a, exclude: []}}").code.exclude == ()
    assert spec("Function", "{pool: p, code: {path: a, exclude: }}").code.exclude == DEFAULT_EXCLUDE


def test_digests_and_addresses_get_one_spelling():
    function = spec(
        "Function",
        f"{{pool: p, code: {{url: 'https://example.com/a', sha256: 'SHA256:{'AB' * 32}'}}, "
        "routes: [{host: '0:0::1'}, {host: '[::1]'}]}",
    )
    assert function.code.sha256 == "ab" * 32
    assert [route.host for route in function.routes] == ["[::1]", "[::1]"]


def test_the_json_of_a_resource_reads_back_equal():
    originals = resources(
        CLEAN
        + "  envFrom: [{file: .env}, {inherit: KEY}, {secret: s}]\n  idleTimeout: never\n"
        + "---\napiVersion: hotseat.dev/v1\nkind: Pool\n"
        + "metadata: {name: web, namespace: n, labels: {a: ''}, annotations: {b: 'null'}}\n"
        + "spec: {runtime: http, command: [a, '', 'null'], podTemplate: {a: [null, 1e30, 'no']},"
        + " resources: {cpu: 0.5}, startTimeout: 1500ms}"
    )
    assert len(originals) == 3
    assert resources(to_json(originals), folder=None) == originals


def test_paths_become_absolute_without_resolving_links(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    (tmp_path / "app").symlink_to("/elsewhere")
    function = spec(
        "Function", "{pool: p, code: {path: ./x/../app/}, envFrom: [{file: ~/.env}]}", tmp_path
    )
    assert function.code.path == str(tmp_path / "app")
    assert function.env_from[0].file == "/home/me/.env"


def test_python_is_a_path_only_when_it_looks_like_one_or_is_there(tmp_path):
    assert spec("Pool", "{python: not-made-yet}", tmp_path).python == str(tmp_path / "not-made-yet")
    (tmp_path / ".venv").mkdir()
    assert spec("Pool", "{python: .venv}", tmp_path).python == str(tmp_path / ".venv")
    assert spec("Pool", "{python: env/python}", tmp_path).python == str(tmp_path / "env/python")
    assert spec("Pool", "{python: python3.12}", tmp_path).python == "python3.12"
    assert spec("Pool", "{python: python3.12}", None).python == "python3.12"


def test_only_an_http_pool_starts_in_the_manifests_folder():
    assert spec("Pool", "{runtime: http, command: a}").working_dir == "/project"
    assert spec("Pool", "{runtime: http, command: a, workingDir: w}").working_dir == "/project/w"
    assert spec("Pool", "{runtime: http, command: a}", None).working_dir is None
    assert spec("Pool", "{runtime: exec}").working_dir is None
