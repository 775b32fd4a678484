import pytest

import hotseat
from harness.jails import jail_env
from harness.memory import BUILD_SECONDS, criu
from harness.waiting import until


@pytest.mark.timeout(BUILD_SECONDS)
def test_a_restored_sandbox_keeps_its_terminal_and_daemon_but_no_variable_that_was_withdrawn(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", jail_env()["PATH"])
    monkeypatch.setenv("HOTSEAT_CRIU", criu())
    (secrets := tmp_path / "secrets.env").write_text("OLD=1\n")
    pool = {"memorySnapshots": True, "warm": {"min": 1}}
    function = {"state": "memory", "envFrom": [{"file": secrets}]}
    with hotseat.local(state_dir=tmp_path / "state", pool=pool, function=function) as client:
        box = client.sandbox("a")
        assert box.python("import os; os.environ['OWN'] = 'x'; os.environ['OLD']").value == "1"
        shell = box.start(["bash", "--norc"], terminal=(24, 80))
        shell.write("kept=4; echo set$kept\n")
        until(lambda: "set4" in shell.output().stdout)
        daemon = int(box.run("sleep 600 & echo $!").stdout)

        box.hibernate()
        secrets.write_text("NEW=2\n")

        seen = box.python("[os.environ.get(name) for name in ('OWN', 'OLD', 'NEW')]")
        assert (box.memory, seen.value) == ("restored", ["x", None, "2"])
        assert box.run(f'kill {daemon} && echo "$OLD/$NEW"').stdout == "/2\n"
        shell.write("exit $kept\n")
        assert shell.wait().exit_code == 4
