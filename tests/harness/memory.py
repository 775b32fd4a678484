"""CRIU, and an app whose memory a test fills and reads."""

import ast
import functools
import subprocess
from urllib.parse import urlencode

from harness.lab import PROJECT
from harness.manifests import APPS, function

# For a test that may be the first to need CRIU, which then is fetched and compiled.
BUILD_SECONDS = 900
# A daemon without its parent and its session's leader. It counts in memory, and prints into /tmp.
COUNTER = (
    "setsid sh -c 'i=0; while :; do i=$((i+1)); echo $i; echo $i >/tmp/next; "
    "mv /tmp/next /tmp/count; sleep 0.05; done >/tmp/counted 2>&1 </dev/null &'"
)


@functools.cache
def criu():
    done = subprocess.run([PROJECT / "lab/criu.sh"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.strip()


def mindful(name="app", **spec):
    code = {"path": str(APPS / "mindful")}
    return function(name, **{"code": code, "state": "memory", "idleTimeout": "never", **spec})


def evaluating(code, first=""):
    return "/?" + urlencode({"code": code, "first": first})


def value_of(answer):
    assert answer.status == 200, answer
    return ast.literal_eval(answer.body.decode())
