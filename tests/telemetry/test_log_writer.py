import json
import re
import subprocess
import sys

FLOOD = """
import logging, sys
from hotseat.cli.log import logging_to_stderr

with logging_to_stderr("json", instance="pod"):
    for number in range(12_000):
        logging.getLogger("hotseat.access").info("request %d", number)
    try:
        raise OSError("cannot reach https://me:hush@example.com/code?signature=hush")
    except OSError:
        logging.getLogger("hotseat").exception("it matters")
    print("done", flush=True)
    sys.stdin.read()
"""


def test_a_log_that_nobody_reads_stops_nothing_keeps_its_errors_and_counts_what_it_dropped():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", FLOOD], text=True, **pipes) as process:
        assert process.stdout.readline() == "done\n"
        lines = []
        while not lines or "dropped" not in lines[-1]["message"]:
            lines.append(json.loads(process.stderr.readline()))
    *requests, error, notice = lines
    assert len(requests) + int(re.match(r"\d+", notice["message"])[0]) == 12_000
    assert (error["message"], error["instance"]) == ("it matters", "pod")
    assert "example.com/code" in error["exception"]
    assert "hush" not in error["exception"]
