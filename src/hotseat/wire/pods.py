"""What a pod's manifest and the processes in it agree on. Standard library only."""

import re
from typing import NotRequired, TypedDict

ASSIGN_PATH = "/assign"
CLAIM_PATH = "/claim"
READY_PATH = "/ready"
# The agent holds a probe for this long while the app starts, and answers the moment it is warm.
PROBE_HOLD_SECONDS = 8

# In an instance's folder. A Python app holds the pipe open as `WAITER` does, but never reads it.
WAKE_PIPE = "wake"
START_SCRIPT = "start.sh"
UNRUNNABLE_MARK = "unrunnable"

# In the agent's own folder. The kubelet signals a sidecar only after the app has ended, but runs
# its preStop hook at once, and that makes the mark.
STOPPING_MARK = "stopping"
DUTY_RECORD = "duty.json"

# The warm container of `runtime: exec`, whose image needs /bin/sh and mkfifo but no Python.
# Arguments: the instance's folder, then NAME=value for each variable that a shell cannot hold.
# It has the pipe open for as long as it lives, and stays as the command's parent, because it may
# be process 1, which ignores every signal that it has no handler for.
WAITER = f"""\
trap 'exit 0' TERM INT
hotseat_folder=$1
shift
command -p mkfifo -m 666 "$hotseat_folder/{WAKE_PIPE}" || exit
exec 3<>"$hotseat_folder/{WAKE_PIPE}"
read -r hotseat_line <&3 || exit
trap 'hotseat_stop=1; kill "$!" 2>/dev/null' TERM INT
(exec 3<&-; . "$hotseat_folder/{START_SCRIPT}") &
[ -z "$hotseat_stop" ] || kill "$!"
while :; do
  wait "$!"
  hotseat_status=$?
  kill -0 "$!" 2>/dev/null || break
done
case $hotseat_status in 126|127) : >"$hotseat_folder/{UNRUNNABLE_MARK}" ;; esac
exit "$hotseat_status"
"""

_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class PodSetup(TypedDict):
    """Starts `runtime/pod.py`. An empty `host` is every address."""

    folder: str
    host: str
    preload: list[str]
    drain_seconds: int
    memory: NotRequired[bool]


def is_shell_name(name: str) -> bool:
    """A shell may drop any other variable from its children's environment."""
    return _SHELL_NAME.fullmatch(name) is not None
