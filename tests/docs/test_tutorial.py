"""Follows docs/tutorial.md from top to bottom."""

import os
import re
import subprocess
import sysconfig
import time
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# Names, ages, durations, dates and pids.
VARYING = re.compile(
    r"python-\w{8}|\b(\d+[ms])+\b|\d+ ms\b|dur=[\d.]+|date: .*|\S+ \S+ UTC|pid \d+"
)
# A reader is slower than what these look at. They change nothing, so they may be repeated.
LOOKS = re.compile(r"hotseat (get|logs) |curl -s |hotseat invoke notes --tenant acme$")


def steady(output):
    return [line.split() for line in VARYING.sub("_", output).splitlines()]


def check(command, expected, folder, env):
    deadline = time.monotonic() + 30 * bool(LOOKS.match(command))
    while True:
        output = subprocess.check_output(
            command, shell=True, cwd=folder, env=env, text=True, timeout=90
        )
        if steady(output) == steady(expected):
            return
        assert time.monotonic() < deadline, f"$ {command}\n{output}"
        time.sleep(0.1)


def test_the_tutorials_commands_print_what_it_shows(up):
    server = up(start=False)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    checked = 0

    for file, language, text in BLOCK.findall(PAGE):
        if language == "sh":
            assert text == "hotseat up\n"
            server.start()
        elif language != "console":
            server.write(file, text)
        for command, expected in COMMAND.findall(text):
            checked += 1
            if command.startswith("cd "):
                server.folder /= command.removeprefix("cd ")
                server.state = server.folder / ".hotseat"
                continue
            if server.process:
                command = command.replace(":8080/", f":{server.port}/")
                command = command.replace(":8081/", f":{server.api_port}/")
            check(command, expected, server.folder, server.env | {"PATH": path})
            if command == "hotseat down":
                assert server.process.wait(60) == 0

    assert checked == PAGE.count("\n$ ") > 0
