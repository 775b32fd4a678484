"""Whether this machine builds jails, with a network, with limits and with CRIU."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection
from typing import NamedTuple

from hotseat.backends.local.jail.limits import enforceable
from hotseat.doctor.rounds import in_thread, lacking, passed, side_by_side
from hotseat.model.checks import Check
from hotseat.model.pools import Isolation, Network, Pool, PoolSpec
from hotseat.model.values import to_json

_NOT_STARTED = "could not start: "
_MAX_QUOTED_LINES = 6
_TRIAL_SECONDS = 120


class _Trial(NamedTuple):
    spec: PoolSpec
    needs: Callable[[PoolSpec], bool]
    success: str
    cure: str


_TRIALS = {
    "bubblewrap": _Trial(
        PoolSpec(isolation=Isolation.BUBBLEWRAP, network=Network.NONE),
        lambda spec: True,
        "an instance started in a jail",
        "allow this user to make user namespaces, as docs/isolation.md describes",
    ),
    "slirp4netns": _Trial(
        PoolSpec(isolation=Isolation.BUBBLEWRAP, network=Network.OUTBOUND),
        lambda spec: spec.network is Network.OUTBOUND,
        "a jail was given a network",
        "install slirp4netns again and open /dev/net/tun to this user, or set network: none",
    ),
    "criu": _Trial(
        PoolSpec(isolation=Isolation.BUBBLEWRAP, network=Network.NONE, memory_snapshots=True),
        lambda spec: spec.memory_snapshots,
        "a process in a jail was saved and restored",
        "install CRIU 4.2 or later as docs/memory.md describes, or use state: workspace",
    ),
}


async def check_jails(pools: Collection[Pool]) -> list[Check]:
    jailed = [pool for pool in pools if pool.spec.isolation is Isolation.BUBBLEWRAP]
    checks = {name: _check(name, jailed) for name in _TRIALS}
    return await side_by_side({**checks, "cgroups": in_thread(lambda: _check_cgroups(jailed))})


async def _check(name: str, jailed: list[Pool]) -> list[Check]:
    trial = _TRIALS[name]
    users = [f"pool {pool.key}" for pool in jailed if trial.needs(pool.spec)]
    if name != "bubblewrap" and not shutil.which("bwrap"):
        return [lacking(name, "it is tried in a jail", "install bubblewrap first", users)]
    ended, output = await in_thread(lambda: _start(trial.spec))
    if not ended:
        return [passed(name, trial.success)]
    if ended.startswith(_NOT_STARTED):
        # Such a summary is worded for a pool's status, and its detail ends with the cure.
        summary = ended.removeprefix(_NOT_STARTED).rpartition(", and ")[2]
        said, _, cure = output.strip().rpartition("\n")
        return [lacking(name, f"{summary}\n{said}".strip(), cure or trial.cure, users)]
    summary = "\n".join([f"a trial instance {ended}", *output.splitlines()[-_MAX_QUOTED_LINES:]])
    return [lacking(name, summary, trial.cure, users)]


def _start(spec: PoolSpec) -> tuple[str, str]:
    done = subprocess.run(
        [sys.executable, "-P", "-m", "hotseat.doctor.trial", to_json(spec)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        start_new_session=True,  # Ctrl-C must not keep it from cleaning up.
        timeout=_TRIAL_SECONDS,
    )
    try:
        ended, output = json.loads(done.stdout)
    except ValueError:
        return "could not be set up", done.stderr.strip().rpartition("\n")[2]
    return ended, output


def _check_cgroups(jailed: list[Pool]) -> list[Check]:
    missing = sorted({"cpu", "memory"} - enforceable())
    if not missing:
        return [passed("cgroups", "a cgroup with limits on cpu and memory can be made")]
    users = [p for p in jailed if any(getattr(p.spec.resources, name) for name in missing)]
    return [
        lacking(
            "cgroups",
            f"no cgroup can be made that limits a jail's {' and '.join(missing)}",
            'start it as "systemd-run --user --scope -p Delegate=yes hotseat up", '
            "or set HOTSEAT_CGROUP as docs/isolation.md describes",
            [f"pool {pool.key}" for pool in users],
        )
    ]
