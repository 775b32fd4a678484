"""An assignment as a script for the shell that waits in an `exec` pod."""

import shlex

from hotseat.model.errors import StartFailed
from hotseat.wire.commands import Piece, pieces
from hotseat.wire.control import Assignment
from hotseat.wire.pods import is_shell_name


def start_script(assignment: Assignment) -> bytes:
    """`"$@"` holds the pool's variables that only `env` can set. Raises StartFailed."""
    env = assignment["env"]
    lines = [
        f"export {name}={shlex.quote(value)}"
        if is_shell_name(name)
        else f'set -- "$@" {shlex.quote(f"{name}={value}")}'
        for name, value in env.items()
    ]
    words = ("".join(_quoted(piece, env) for piece in pieces(w)) for w in assignment["command"])
    lines.append('[ "$#" -eq 0 ] || set -- "$(command -pv env)" -- "$@"')
    lines.append(f'exec "$@" {" ".join(words)}\n')
    script = "\n".join(lines)
    if "\0" in script:
        raise StartFailed("its command cannot be run", "a variable or an argument holds a NUL")
    return script.encode(errors="surrogateescape")


def _quoted(piece: Piece, env: dict[str, str]) -> str:
    name = piece.name
    if name is not None and name in env:
        return shlex.quote(env[name])
    if name is not None and is_shell_name(name):
        # Only the shell knows the pool's variables and the image's.
        return f'"${{{name}-\\$({name})}}"'
    return shlex.quote(piece.text)
