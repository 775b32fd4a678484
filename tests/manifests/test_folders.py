"""Manifests in files, in folders and on standard input."""

import io
import json
import os
from pathlib import Path

import pytest

from hotseat.model.errors import InvalidInput
from hotseat.model.manifest import MAX_MANIFEST_BYTES, manifest_files, read_paths

POOL = "apiVersion: hotseat.dev/v1\nkind: Pool\nmetadata: {name: p}\n"
FUNCTION = POOL.replace("Pool", "Function") + "spec: {pool: p, code: {path: app}}\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def test_a_folder_stands_for_its_visible_top_level_yaml_and_json():
    for name in ("b.yml", "a.yaml", "c.JSON", ".hidden.yaml", "notes.txt", "sub.yaml/d.yaml"):
        write(name, "{")
    os.mkfifo("pipe.yaml")
    found = manifest_files([Path("."), Path("missing"), Path("a.yaml")])
    assert list(map(str, found)) == ["a.yaml", "b.yml", "c.JSON", "missing"]


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    (declared,) = read_paths([write("sub/app.yaml", FUNCTION)])
    assert (declared.source, declared.line) == ("sub/app.yaml", 1)
    assert declared.resource.spec.code.path == str(tmp_path / "sub/app")


def test_standard_input_is_relative_to_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FUNCTION.encode())))
    (declared,) = read_paths([Path("-")])
    assert declared.resource.spec.code.path == str(tmp_path / "app")


OTHER_FILES = {
    "package.json": '{"name": "hotseat-demo", "version": "1.0.0", "spec": "a"}',
    "tsconfig.json": '{\n// strict\n"compilerOptions": {"strict": true,},}',
    "docker-compose.yaml": "version: '3'\nservices: {web: {image: hotseat, kind: a}}",
    "deployment.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {}\nspec: {}",
    "pod.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {annotations: {hotseat.dev/a: b}}",
    "fission.yaml": "apiVersion: fission.io/v1\nkind: Function\nmetadata: {}\nspec: {}",
    "scaler.yaml": "apiVersion: a.io/v1\nkind: A\nspec: {ref: {apiVersion: hotseat.dev/v1}}",
    "Chart.yaml": "apiVersion: v2\nname: hotseat",
    "template.yaml": "apiVersion: v1\nkind: Service\n{{- if .Values.a }}\nspec: [",
    "tagged.yaml": "kind: !Ref a\nkind: b",
    "data.json": '{"items": [{"kind": "fruit"}, 1]}',
    "large.json": json.dumps({"kind": "x" * MAX_MANIFEST_BYTES}),
}


@pytest.mark.parametrize("name", OTHER_FILES)
def test_another_tools_file_is_skipped_in_a_folder_and_refused_by_name(name):
    write("app.yaml", POOL)
    other = write(name, OTHER_FILES[name])
    assert [declared.source for declared in read_paths([Path(".")])] == ["app.yaml"]
    with pytest.raises(InvalidInput, match=name):
        read_paths([Path("."), other])


@pytest.mark.parametrize(
    "text",
    [
        POOL.replace("hotseat.dev/v1", "v1"),
        POOL.replace("hotseat.dev/v1", "hotseat.io/v1"),
        POOL.replace("hotseat", "hostaet").replace("Pool", "Thing"),
        POOL.replace("apiVersion", "apiversoin").replace("kind", "knd"),
        POOL.replace("apiVersion: hotseat.dev/v1\n", "").replace("Pool", "Pol"),
        POOL.replace("Pool", "Group"),
        POOL.replace(": ", ":"),
        POOL.replace("hotseat", "hotset") + "spec: [",
        POOL + "---\napiVersion: v1\nkind: Service",
        POOL.ljust(MAX_MANIFEST_BYTES + 1),
        "metadata: {name: p}\nspec: {}",
        "apiVersion: ho",
        '{"apiVersion": "hotseat.dev/v1", "kind": "Po',
        "kind: List\nitmes: [{apiVersion: hotseat.dev/v1, kind: Pool, metadata: {}}]",
        "apiVersion: v1\nkind: Lst\nitems: [{apiVersion: hotseat.dev/v1, kind: Pool}]",
        "apiVersion: v1\nkind: Lst\nitmes: [{apiVersion: hotseat.dev/v1, metadata: {}}]",
        "pool:\n  apiVersion: hotseat.dev/v1\n  kind: Pool\n  metadata: {name: p}",
    ],
    ids=lambda text: text[:50],
)
def test_a_damaged_manifest_in_a_folder_is_never_skipped(text):
    write("app.yaml", text)
    with pytest.raises(InvalidInput, match=r"^app\.yaml:\d+: "):
        read_paths([Path(".")])


def test_no_slip_of_one_character_makes_a_manifest_vanish():
    for index in range(len(POOL)):
        for slip in ("", "x", " ", ":", '"', "\n"):
            text = POOL[:index] + slip + POOL[index + 1 :]
            write("app.yaml", text)
            try:
                found = read_paths([Path(".")])
            except InvalidInput:
                continue
            assert len(found) == 1, text


def test_a_manifest_in_utf_16_is_recognised_in_a_folder():
    Path("app.yaml").write_text(POOL, encoding="utf-16")
    assert len(read_paths([Path(".")])) == 1


def test_a_file_reached_twice_counts_once(tmp_path):
    file = write("app.yaml", POOL)
    Path("link.yaml").symlink_to(file)
    assert len(read_paths([file, Path("."), tmp_path / file])) == 1


def test_a_resource_declared_twice_names_both_places():
    write("a.yaml", POOL)
    write("b.yaml", "\n" + POOL)
    with pytest.raises(InvalidInput, match=r'^b.yaml:2: Pool "p": already declared at a.yaml:1;'):
        read_paths([Path(".")])


def test_a_function_is_checked_against_a_pool_in_another_file():
    write("a.yaml", FUNCTION)
    write("b.yaml", POOL + "spec: {runtime: exec}")
    with pytest.raises(InvalidInput, match=r'^a.yaml:4: Function "p": spec.command: '):
        read_paths([Path(".")])


def test_every_missing_path_is_reported():
    Path("dangling.yaml").symlink_to("nowhere")
    with pytest.raises(InvalidInput, match=r"^gone.yaml: no such .*\ndangling.yaml: no such"):
        read_paths([Path("gone.yaml"), Path(".")])


def test_an_empty_folder_declares_nothing():
    assert read_paths([Path(".")]) == []
