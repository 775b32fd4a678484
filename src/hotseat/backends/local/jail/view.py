"""Which of this machine's files a jail sees, as bubblewrap's options."""

import glob
import os
import pwd
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_MAX_LINKS = 40
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_HARDWARE = ("/sys/devices/system/cpu",)
# Not all of /etc, which also has the secrets of whoever runs Hotseat.
_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "os-release", "debian_version"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("localtime", "timezone", "locale.alias", "mime.types", "protocols", "services", "fonts"),
    *("terminfo", "inputrc", "python3*", "java*", "perl", "php", "ImageMagick-*"),
)


def homes() -> set[Path]:
    """A service's user may have none, or have `/`."""
    found = [os.path.expanduser("~")]
    found += [user.pw_dir for user in _own_account()]
    return {Path(home).resolve() for home in found if os.path.isabs(home)} - {Path("/")}


def holds_a_home(path: str) -> bool:
    real = Path(path).resolve()
    return real == Path("/") or any(home.is_relative_to(real) for home in homes())


class View(NamedTuple):
    """`seals` come last: nothing can be mounted in a hidden folder after them."""

    options: list[str]
    seals: list[str]
    shown: set[Path]
    hidden: set[Path]

    def shows(self, real: Path) -> bool:
        """By way of a folder above it."""
        for above in real.parents:
            if above in self.shown or above in self.hidden:
                return above in self.shown
        return False


def read_only_view(wanted: Iterable[str], state: Path) -> View:
    """The system and the `wanted` paths, each where it is outside. Of the home only what is wanted
    shows, and of the state folder nothing."""
    settings = [path for name in _SETTINGS for path in glob.glob(f"/etc/{name}")]
    state, links = state.resolve(), dict[Path, str]()
    paths = (*_SYSTEM, *_HARDWARE, *settings, *(p for p in wanted if not holds_a_home(p)))
    real = {_follow(Path(path), links) for path in paths if os.path.exists(path)}
    shown = {path for path in real if not path.is_relative_to(state)}
    hidden = {path for path in (state, *homes()) if path.is_dir()} - shown
    options, seals, *_ = view = View([], [], shown, hidden)
    for path in sorted({*shown, *hidden, *links}, key=lambda path: path.parts):
        if path in hidden:
            if view.shows(path):
                options += ["--tmpfs", str(path)]
                seals += ["--remount-ro", str(path)]
        elif view.shows(path) or path.is_relative_to(state):
            continue
        elif path in links:
            options += ["--symlink", links[path], str(path)]
        else:
            options += ["--ro-bind", str(path), str(path)]
    return view


def _follow(path: Path, links: dict[Path, str]) -> Path:
    """Its real path. The links on the way there are added to `links`."""
    here, left, followed = Path("/"), list(path.absolute().parts), 0
    while left:
        part = left.pop(0)
        step = here.parent if part == ".." else here / part
        if followed < _MAX_LINKS and step.is_symlink():
            links[step] = os.readlink(step)
            left[:0] = Path(links[step]).parts
            followed += 1
        else:
            here = step
    return here


def _own_account() -> list[pwd.struct_passwd]:
    try:
        return [pwd.getpwuid(os.getuid())]
    except KeyError:
        return []
