"""Real interactive shells on a terminal, in which `hotseat` only completes and notes its words."""

import os
import pty
import select
import shlex
import subprocess

from harness.debian import debian_program
from harness.server import HOTSEAT
from harness.waiting import until

_PROMPT = b"ready>"
# A busy machine must not cost a test its names.
_SCRIPT = "hotseat completion {} --names-timeout 60s"


def _bash(folder):
    (folder / "rc").write_text(f"PS1='ready>'\nsource <({_SCRIPT.format('bash')})\n")
    return ["bash", "--noprofile", "--rcfile", folder / "rc", "-i"], {}


def _zsh(folder):
    path, env = debian_program("zsh", ("zsh-common", "libcap2", "libtinfo"))
    lines = ["PS1='ready>'", "autoload -U compinit", "compinit -u -D"]
    if env:
        root = path.parents[2]
        path = path if path.exists() else root / "bin/zsh"
        modules, functions = f"{root}/usr/lib/*/zsh/*(/)", f"{root}/usr/share/zsh/functions/**/*(/)"
        (folder / ".zshenv").write_text(f"module_path=({modules})\nfpath=({functions})\n")
    (folder / ".zshrc").write_text("\n".join([*lines, f"source <({_SCRIPT.format('zsh')})"]))
    return [path, "-d", "-i"], env | {"ZDOTDIR": str(folder)}


def _fish(folder):
    path, env = debian_program("fish", ("fish-common", "libpcre2-32", "libtinfo"))
    # Or it would start making completions of all manual pages.
    (folder / ".local/share/fish/generated_completions").mkdir(parents=True)
    start = "function fish_prompt; echo -n 'ready>'; end; set fish_autosuggestion_enabled 0"
    return [path, "-i", "-C", f"{start}; {_SCRIPT.format('fish')} | source"], env


SHELLS = {"bash": _bash, "zsh": _zsh, "fish": _fish}


class Shell:
    """In a project's folder."""

    def __init__(self, name, project, folder):
        self._noted, self.screen = folder / "words", b""
        (folder / "hotseat").write_text(
            f'#!/bin/sh\ncase $1 in __complete|completion) exec {shlex.join(HOTSEAT)} "$@";; esac\n'
            f'printf "%s\\n" "$@" >{folder}/draft; mv {folder}/draft {self._noted}; echo noted\n'
        )
        (folder / "hotseat").chmod(0o755)
        command, env = SHELLS[name](folder)
        env = env | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder)}
        env |= {key: value for key, value in os.environ.items() if key.startswith("PYTHON")}
        self._terminal, its = pty.openpty()
        self._process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            cwd=project.folder,
            env=env | {"TERM": "vt100", "LANG": "C.UTF-8"},
            stdin=its,
            stdout=its,
            stderr=its,
        )
        os.close(its)
        self._await(lambda: _PROMPT in self.screen)

    def enter(self, keys):
        """The words that `hotseat` got, after these keys and Enter."""
        self.screen = b""
        self._noted.unlink(missing_ok=True)
        os.write(self._terminal, f"hotseat {keys}\r".encode())
        self._await(lambda: _PROMPT in self.screen.partition(b"noted\r\n")[2])
        return self._noted.read_text().split("\n")[:-1]

    def _await(self, condition):
        def met():
            while select.select([self._terminal], [], [], 0)[0]:
                self.screen += os.read(self._terminal, 65536)
            return condition()

        try:
            until(met, 60)
        except AssertionError as error:
            raise AssertionError(f"the screen has {self.screen!r}") from error

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)
