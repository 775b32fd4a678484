import json
import os
import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
NEEDS_NODE = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
EXPECTED = {
    "hello": [{"tenant": "acme", "requests": 1}],
    "fastapi": [{"tenant": "acme", "notes": ["buy milk"]}, {"tenant": "globex", "notes": []}],
    "flask": [{"tenant": "acme", "currency": "EUR"}],
    "notes": [{"notes": ["buy milk"]}, {"notes": []}],
    "node": [{"tenant": "acme", "requests": 1}] * 2,
}
# Each has a test of its own.
SCRIPTED = {"agent", "team"}


def serve(up, name):
    project = up(start=False)
    ignore = shutil.ignore_patterns(".venv", ".hotseat")
    shutil.copytree(EXAMPLES / name, project.folder, dirs_exist_ok=True, ignore=ignore)
    if (project.folder / "requirements.txt").exists():
        # The tests' own packages stand in for an install.
        venv.create(project.folder / ".venv", symlinks=True)
        [packages] = project.folder.glob(".venv/lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return project.start()


def run_curl_lines(text, server):
    answers = []
    for line in re.findall(r"^curl .*", text, re.MULTILINE):
        line = line.replace(":8080", f":{server.port}")
        env = {"PATH": os.environ["PATH"]}
        answers.append(json.loads(subprocess.check_output(line, shell=True, env=env, timeout=60)))
    return answers


def test_every_example_is_tested():
    assert {path.name for path in EXAMPLES.iterdir() if path.is_dir()} == EXPECTED.keys() | SCRIPTED


@pytest.mark.parametrize(
    "name", ["hello", "fastapi", "flask", "notes", pytest.param("node", marks=NEEDS_NODE)]
)
def test_an_example_answers_its_curl_lines(up, name):
    section = (EXAMPLES / "README.md").read_text().split(f"## {name}\n")[1].split("\n## ")[0]

    answers = run_curl_lines(section, serve(up, name))

    for answer, expected in zip(answers, EXPECTED[name], strict=True):
        assert answer.items() >= expected.items()


def test_the_readmes_curl_lines_reach_two_processes_and_reuse_one(up):
    first, other, again = run_curl_lines((ROOT / "README.md").read_text(), serve(up, "hello"))

    assert first["pid"] == again["pid"] != other["pid"]
    assert [answer["requests"] for answer in (first, other, again)] == [1, 1, 2]


def test_the_team_finishes_its_work_across_a_suspension(up):
    server = serve(up, "team")
    script = (EXAMPLES / "README.md").read_text().split("## team\n")[1].split("```")[1]
    script = script.removeprefix("sh\nhotseat up\n").replace(":8080", f":{server.port}")
    env = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}

    output = subprocess.check_output(["sh", "-ec", script], cwd=server.folder, env=env, text=True)

    half, whole = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert "Suspended" in output
    assert half == {"done": 2, "left": 2, "primes": 17984}
    assert whole == {"done": 4, "left": 0, "primes": 33860}
