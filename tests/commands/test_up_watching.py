import threading
import time

import pytest
import yaml

from harness import PROBE, function, pool, until
from hotseat.cli import watching
from hotseat.client.admin import Admin


def text(*resources):
    return yaml.safe_dump_all(resources)


def functions(server):
    return {item["metadata"]["name"]: item["metadata"] for item in server.items("functions")}


def version(server, name):
    answer = server.call(function=name)
    return answer.status == 200 and answer.json["version"]


def at(name, number):
    return text(function(name, env={"VERSION": number}))


@pytest.fixture(scope="module")
def server(module_up):
    files = {"conf/pool.yaml": text(pool()), "conf/package.json": '{"name": "other"}'}
    return module_up(files=files, arguments=["conf"])


def test_what_leaves_the_files_is_deleted_but_not_what_apply_made(server):
    server.write("conf/two.yaml", text(function("kept"), function("dropped")))
    alone = server.write("conf/alone.yml", text(function("alone")))
    until(lambda: {"kept", "dropped", "alone"} <= functions(server).keys())
    copy = yaml.safe_load(server.cli("get", "function", "dropped", "-o", "yaml").stdout)
    copy["metadata"]["name"] = "copy"
    server.apply(function("applied"), copy)

    server.write("conf/two.yaml", text(function("kept")))
    alone.unlink()

    until(lambda: not {"dropped", "alone"} & functions(server).keys())
    assert {"kept", "applied", "copy"} <= functions(server).keys()


def test_a_broken_manifest_is_reported_and_the_last_good_one_serves(server):
    server.write("conf/edited.yaml", at("edited", "1"))
    until(lambda: version(server, "edited") == "1")

    server.write("conf/edited.yaml", at("edited", "2") + "  idelTimeout: 1s\n")

    until(lambda: "conf/edited.yaml:" in server.output and "idelTimeout" in server.output)
    assert version(server, "edited") == "1"
    server.write("conf/edited.yaml", at("edited", "3"))
    until(lambda: version(server, "edited") == "3")


def rename_over(file, content, seen):
    draft = file.with_name(f"{file.name}.tmp")
    draft.write_text(content)
    draft.replace(file)


def truncate_then_write(file, content, seen):
    with file.open("w") as stream:
        seen()
        stream.write(content)


def move_away_then_write(file, content, seen):
    file.rename(f"{file}~")
    seen()
    file.write_text(content)


@pytest.mark.parametrize("save", [rename_over, truncate_then_write, move_away_then_write])
def test_an_editors_way_of_saving_deletes_nothing(server, tmp_path, save):
    """The watcher runs in this process, so that the save can last until it has seen the gap."""
    name, file = save.__name__.replace("_", "-"), tmp_path / "app.yaml"
    file.write_text(at(name, "1"))
    project, stop = watching.Project([tmp_path], server.state), threading.Event()
    admin = Admin(f"http://127.0.0.1:{server.api_port}", server.token)
    project.read()
    project.apply(admin)
    uid = functions(server)[name]["uid"]

    def seen():
        until(lambda: not project.declared)
        # The length of the gap is the input here. An emptied file may stay so for longer.
        time.sleep(1.5 if file.exists() else 0.2)

    watcher = threading.Thread(target=project.watch, args=(admin, stop))
    watcher.start()
    try:
        save(file, at(name, "2"), seen)
        until(lambda: version(server, name) == "2")
    finally:
        stop.set()
        watcher.join()

    assert functions(server)[name]["uid"] == uid


def test_saved_code_takes_effect_and_its_own_log_is_not_code(up):
    source = (PROBE / "main.py").read_text()
    server = up(pool(), function(code={"path": "."}), files={"main.py": source})

    server.write("main.py", source + 'os.environ["VERSION"] = "2"\n')

    until(lambda: version(server, "app") == "2")
    code = server.call().json["env"]["HOTSEAT_CODE"]
    assert sorted(path.name for path in (server.folder / code).glob("*.*")) == [
        "hotseat.yaml",
        "main.py",
    ]


def test_no_watch_applies_once_and_the_next_start_catches_up(up, server):
    still = up(pool(), function("old"), arguments=["--no-watch"])

    still.declare(pool(), function("new"))
    # A server that does watch is the clock: it takes up two later edits, one after the other.
    for number in "12":
        server.write("conf/clock.yaml", at("clock", number))
        until(lambda number=number: version(server, "clock") == number)

    assert list(functions(still)) == ["old"]
    assert still.stop() == 0
    assert list(functions(still.start("--no-watch"))) == ["new"]
