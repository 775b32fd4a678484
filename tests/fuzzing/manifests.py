"""A manifest in YAML or JSON: resources that read back the same, or mistakes with their lines."""

import re
from pathlib import Path

from hotseat.model.errors import InvalidInput
from hotseat.model.manifest import read
from hotseat.model.manifest.recognition import could_be_manifest, resembles_manifest
from hotseat.model.values import to_json, to_plain

WORDS = [
    *(b"\n---\n", b"&a ", b"*a", b"<<: *a", b"!!str ", b"!!int ", b"? ", b"|\n", b">-\n", b"null"),
    *(b"{tenant}", b"never", b"auto", b"1e999", b"1h30m", b"10Gi", b"500m", b"0x1f", b".inf"),
    *(b"\\ud800", b"\\0", b"\xef\xbb\xbf", b"\xc2\x85", b"\xe2\x80\xa8", b"\xd9\xa3", b"//", b"/*"),
    *(b"(?i)", b"{99999}", b"(a*)*", b"[::1]", b"~/", b"../", b"$(PORT)", b"kind: List\nitems:"),
    *b"python http exec sandbox skipper fission workspace memory bubblewrap token".split(),
]

_DIGEST = "0" * 64
_SPECS = [
    "Pool {runtime: python, python: a/b, preload: [numpy], warm: {min: 1, max: 2}, env: {A: 1}}",
    "Pool {runtime: http, command: [node, $(PORT)], readinessPath: /up, startTimeout: 1m30s}",
    "Pool {runtime: sandbox, resources: {cpu: 500m, memory: 1Gi}, memorySnapshots: true}",
    "Pool {runtime: exec, image: example/app:1, podTemplate: {spec: {a: [1, 2.5, true]}}}",
    "Function {pool: p, handler: 'main:app', code: {path: ./a, exclude: [b], pythonPath: [c]}}",
    f"Function {{pool: p, code: {{url: 'https://h.example/a.zip', sha256: '{_DIGEST}'}}}}",
    f"Function {{pool: p, code: {{oci: 'h.example:5/a/b@sha256:{_DIGEST}'}}, auth: token}}",
    "Function {pool: p, envFrom: [{secret: a}, {file: .env}, {inherit: [A]}], code: {inline: a}}",
    "Function {pool: p, routes: [{host: '{tenant}.a.example', prefix: /a, methods: [GET]}]}",
    "Function {pool: p, routes: [{path: '/a/{id:[0-9]+}/{b:(x|y){2,3}.*}', tenant: t}]}",
    "Function {pool: p, tenants: {pattern: '[a-z]+', max: 5}, scale: {max: 3, targetCpu: 1}}",
    "Function {pool: p, state: workspace, snapshots: {every: 5m, keep: 2}, idleTimeout: auto}",
    "Hibernation {seat: {function: f, tenant: t}, desire: Wake, deletionPolicy: Delete}",
    "Group {agent: {function: f, replicas: 2}, toolboxes: [{name: b, function: g}]}",
]


def seeds():
    documents = [
        f"apiVersion: hotseat.dev/v1\nkind: {kind}\nmetadata:\n  name: p\nspec: {spec}\n"
        for kind, spec in (line.split(" ", 1) for line in _SPECS)
    ]
    for document in documents:
        yield document.encode()
        yield to_json(_resources(document.encode(), Path("/project")))
    yield f"{documents[0]}x-a: &a {{b: c}}\nx-b:\n  <<: *a\n---\n{documents[4]}".encode()
    yield documents[0].encode("utf-16")


def run(data):
    could_be_manifest(data)
    resembles_manifest(data)
    try:
        resources = _resources(data, Path("/project"))
    except InvalidInput as error:
        lines = str(error).split("\n")
    else:
        assert to_plain(_resources(to_json(resources), None)) == to_plain(resources)
        return True
    assert all(re.match(r"app:\d+: |and more", line) and line.isprintable() for line in lines)
    return False


def _resources(data, folder):
    return [declared.resource for declared in read(data, "app", folder)]
