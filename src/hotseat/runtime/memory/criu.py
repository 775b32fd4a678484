"""Running CRIU."""

import contextlib
import os
import re
import stat
import subprocess

# CRIU keeps what it has learnt of the kernel only on a tmpfs.
CACHE = "/dev/shm/.criu"
OPTIONS = (
    *("--unprivileged", "--no-default-config", "--manage-cgroups=ignore", "--network-lock=skip"),
    *("--tcp-close", "--skip-in-flight", "--file-locks", "--ghost-limit=1G"),
)

_LOG = "criu.log"
_PID_FILE = "root.pid"
_RESTORE_SECONDS = 600
_LOG_TAIL_BYTES = 64 * 1024
_ERROR = re.compile(r"Error \([^)]*\): (.+)")
_OUTPUT = re.compile(r"pipe:\[\d+\]|file\[[0-9a-f]+:[0-9a-f]+\]")
_STANDBY = 'set -f; read -r options && exec "$@" $options'


class Failed(Exception):
    """Its text says why, for the seat's events."""


def outputs() -> list[str]:
    """CRIU's names for this process's standard output and error, which stay outside the images."""
    names = []
    for descriptor in (1, 2):
        status = os.fstat(descriptor)
        with open(f"/proc/self/fdinfo/{descriptor}") as file:
            mount = int(file.read().split("mnt_id:")[1].split()[0])
        piped = stat.S_ISFIFO(status.st_mode)
        names.append(f"pipe:[{status.st_ino}]" if piped else f"file[{mount:x}:{status.st_ino:x}]")
    return names


def dump(criu: str, root: int, images: str, seconds: float) -> None:
    """Ends the tree, unless it raises Failed."""
    external = {f"--external={name}" for name in outputs() if name.startswith("file")}
    _finish(_start([*_command(criu, "dump", images), f"--tree={root}", *external]), images, seconds)
    os.unlink(os.path.join(images, _LOG))


class Restorer:
    """A CRIU that has its pid already, and waits for its images."""

    def __init__(self, criu: str, images: str) -> None:
        self._images = images
        self._outputs = os.dup(1), os.dup(2)
        command = _command(criu, "restore", images)
        command += ["--restore-detached", f"--pidfile={os.path.join(images, _PID_FILE)}"]
        self._process = _start(["/bin/sh", "-c", _STANDBY, "criu", *command], self._outputs)
        for descriptor in self._outputs:
            os.close(descriptor)

    def restore(self, saved_outputs: list[str]) -> int:
        """The pid of the tree's root, which runs. Raises Failed or OSError."""
        names = dict(zip(saved_outputs, self._outputs, strict=False))
        options = [f"--inherit-fd=fd[{fd}]:{n}" for n, fd in names.items() if _OUTPUT.fullmatch(n)]
        _finish(self._process, self._images, _RESTORE_SECONDS, " ".join(options) + "\n")
        with open(os.path.join(self._images, _PID_FILE)) as file:
            return int(file.read())


def _command(criu: str, action: str, images: str) -> list[str]:
    return [criu, action, *OPTIONS, f"--images-dir={images}", f"--log-file={_LOG}"]


def _start(command: list[str], passed: tuple[int, ...] = ()) -> "subprocess.Popen[str]":
    with contextlib.suppress(OSError):
        os.mkdir(CACHE)
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=passed,
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath), "XDG_RUNTIME_DIR": CACHE},
            start_new_session=True,
            errors="replace",
        )
    except OSError as error:
        raise Failed(f"{command[0]} cannot be run: {error.strerror}") from None


def _finish(process: "subprocess.Popen[str]", images: str, seconds: float, say: str = "") -> None:
    try:
        _, said = process.communicate(say, seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        raise Failed(f"CRIU took more than {seconds:.0f} s") from None
    if process.returncode:
        with contextlib.suppress(OSError), open(os.path.join(images, _LOG), "rb") as log:
            log.seek(max(os.fstat(log.fileno()).st_size - _LOG_TAIL_BYTES, 0))
            said += log.read(_LOG_TAIL_BYTES).decode(errors="replace")
        causes = _ERROR.findall(said) or said.split("\n")
        raise Failed(f"CRIU failed: {'; '.join(causes[:2]).strip('; ') or process.returncode}")
