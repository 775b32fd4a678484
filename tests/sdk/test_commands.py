import os
import pty
import re
import select
import subprocess
import sysconfig
import termios
from pathlib import Path

from harness.server import HOTSEAT

SEAT = ("sandbox", "--tenant", "acme")


def test_exec_passes_input_both_outputs_and_the_status(server):
    line = "wc -c; echo oh >&2; exit 7"

    done = server.cli("exec", *SEAT, "-i", "--", "sh", "-c", line, stdin="x" * 2_000_000, status=7)

    assert (done.stdout.strip(), done.stderr) == ("2000000", "oh\n")
    slow = server.cli("exec", *SEAT, "--timeout", "100ms", "sleep", "600", status=124)
    assert "ended after 100ms" in slow.stderr
    assert "--tenant" in server.cli("exec", "sandbox", "-t", "acme", "ls", status=2).stderr


def test_exec_gives_a_shell_on_a_terminal_and_leaves_ours_as_it_was(server):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (33, 111))
    before = termios.tcgetattr(slave)
    env = {name: value for name, value in server.env.items() if name not in ("LINES", "COLUMNS")}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    command = [*HOTSEAT, "exec", *SEAT, "-it"]
    with subprocess.Popen(command, cwd=server.folder, env=env, **streams) as shell:
        try:
            os.write(master, b"stty size\n")
            seen = b""
            while b"33 111" not in seen:
                assert select.select([master], [], [], 60)[0], seen
                seen += os.read(master, 4096)
            assert termios.tcgetattr(slave) != before
            os.write(master, b"exit 5\n")
            assert shell.wait(60) == 5
        finally:
            shell.kill()
    assert termios.tcgetattr(slave) == before
    os.close(master)
    os.close(slave)


def test_cp_copies_folders_both_ways_without_links_or_the_state_folder(server):
    server.write("tree/sub/run.sh", "echo hi").chmod(0o755)
    (server.folder / "tree/link").symlink_to("sub")

    up = server.cli("cp", *SEAT, ".", ":project")
    server.cli(
        "exec", *SEAT, "--", "sh", "-ec", "test ! -e project/.hotseat; ln -s / project/tree/l"
    )
    down = server.cli("cp", *SEAT, ":project/tree", "back")

    assert "tree/link" in up.stderr
    assert "tree/l" in down.stderr
    assert [path.name for path in (server.folder / "back").rglob("*")] == ["sub", "run.sh"]
    assert os.access(server.folder / "back/sub/run.sh", os.X_OK)
    server.cli("cp", *SEAT, "-", ":piped", stdin="text")
    assert server.cli("cp", *SEAT, ":piped", "-").stdout == "text"
    assert "No such file" in server.cli("cp", *SEAT, ":none", ".", status=1).stderr


def test_cp_writes_nothing_outside_its_target(server, tmp_path):
    server.cli("cp", *SEAT, "-", ":d/sub/file", stdin="text")
    (server.folder / "d").mkdir()
    (server.folder / "d/sub").symlink_to(tmp_path)

    assert "outside" in server.cli("cp", *SEAT, ":d", ".", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_the_commands_in_the_page_on_sandboxes_work(server):
    page = (Path(__file__).parents[2] / "docs/sandboxes.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    script = script.replace(":8080", f":{server.port}")
    env = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}

    output = subprocess.check_output(["sh", "-ec", script], cwd=server.folder, env=env, text=True)

    assert output.startswith("42\n")
    assert output.endswith(page.split("```json\n")[1].split("```")[0].split("\n", 1)[1])
