"""A virtual environment in the workspace, on top of the pool's packages: where `pip` installs."""

import contextlib
import glob
import importlib.util
import os
import site
import sys
import sysconfig

FOLDER = ".python"

_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
_PIP = '#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n'
_PLACE = "workspace = "
_MAX_SCRIPT_BYTES = 64 * 1024


def _pool_packages() -> str:
    """The text of a `.pth` file. An interpreter without pip may still have a wheel of it."""
    folders = [folder for folder in site.getsitepackages() if os.path.isdir(folder)]
    lines = [f"import site; site.addsitedir({folder!a})" for folder in folders]
    if not importlib.util.find_spec("pip"):
        wheels = glob.glob(f"{glob.escape(sysconfig.get_path('stdlib'))}/ensurepip/*/pip-*.whl")
        lines += wheels[:1]
    return "\n".join(lines) + "\n"


_POOL_PACKAGES = _pool_packages()
_INTERPRETER = os.path.realpath(sys.executable)


def _root() -> str:
    return os.path.join(os.environ["HOTSEAT_WORKSPACE"], FOLDER)


def prepare() -> None:
    """Make or mend it, and put it first for all commands."""
    root = _root()
    try:
        _write(root)
    except OSError as error:
        print(f"{root} cannot be made, so pip will not install there: {error}", file=sys.stderr)
    activate()


def activate() -> None:
    root, path = _root(), os.environ.get("PATH", os.defpath)
    os.environ["VIRTUAL_ENV"] = root
    if not path.startswith(f"{root}/bin:"):
        os.environ["PATH"] = f"{root}/bin:{path}"


def enter() -> None:
    """Make this process see what the environment's `python` would."""
    root, shared = _root(), site.getsitepackages()
    own = f"{root}/lib/{_VERSION}/site-packages"
    sys.path.insert(next((at for at, p in enumerate(sys.path) if p in shared), len(sys.path)), own)
    sys.path.insert(0, "")
    site.addsitedir(own)
    sys.executable = f"{root}/bin/python"


def _write(root: str) -> None:
    config = (
        f"home = {os.path.dirname(_INTERPRETER)}\ninclude-system-site-packages = false\n"
        f"executable = {_INTERPRETER}\npool = {sys.prefix}\n{_PLACE}{os.path.dirname(root)}\n"
    )
    before = ""
    with contextlib.suppress(FileNotFoundError):
        before = os.fsdecode(_read(f"{root}/pyvenv.cfg"))
    if before == config:
        return
    for folder in ("", "/bin", "/lib", f"/lib/{_VERSION}", f"/lib/{_VERSION}/site-packages"):
        with contextlib.suppress(FileExistsError):
            os.mkdir(root + folder)
    if _PLACE in before:
        _move_scripts(f"{before.partition(_PLACE)[2].rstrip()}/{FOLDER}", root)
    for name, target in (("python", _INTERPRETER), ("python3", "python"), ("pip3", "pip")):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{root}/bin/{name}")
        os.symlink(target, f"{root}/bin/{name}")
    _put(f"{root}/bin/pip", os.fsencode(_PIP), 0o777)
    _put(f"{root}/lib/{_VERSION}/site-packages/pool.pth", os.fsencode(_POOL_PACKAGES))
    _put(f"{root}/pyvenv.cfg", os.fsencode(config))


def _move_scripts(old: str, new: str) -> None:
    """pip writes the interpreter's whole path into scripts, and a workspace may wake elsewhere."""
    was, now = (os.fsencode(f"{root}/bin/python") for root in (old, new))
    for entry in list(os.scandir(f"{new}/bin")):
        if entry.is_file(follow_symlinks=False) and entry.stat().st_size < _MAX_SCRIPT_BYTES:
            text = _read(entry.path)
            if text.startswith(b"#!") and was in text:
                _put(entry.path, text.replace(was, now))


# Without blocking, whatever the tenant has put in their place.
def _read(path: str) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
        return file.read(_MAX_SCRIPT_BYTES) or b""


def _put(path: str, data: bytes, mode: int = 0o666) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK | os.O_NOFOLLOW
    with open(os.open(path, flags, mode), "wb", 0) as file:
        file.write(data)
