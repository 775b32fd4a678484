"""`envFrom` on one machine."""

import io
import os
import stat
from collections.abc import Sequence

from dotenv.parser import parse_stream

from hotseat.model.errors import StartFailed
from hotseat.model.functions import EnvSource
from hotseat.model.mounts import as_variables
from hotseat.model.text import decode_text

_MAX_FILE_BYTES = 1024 * 1024


def read_env(sources: Sequence[EnvSource]) -> dict[str, str]:
    """A later source wins. No error quotes a value, or a line that may hold one."""
    env: dict[str, str] = {}
    for source in sources:
        if name := source.secret or source.config_map:
            kind = "secret" if source.secret else "configMap"
            raise _unreadable(f'{kind} "{name}" exists only on Kubernetes; use file or inherit')
        found = _read_file(source.file) if source.file else {}
        for name in source.inherit:
            if name not in os.environ:
                raise _unreadable(
                    f'{name} is not set for "hotseat up"; set it and start that again'
                )
            found[name] = os.environ[name]
        if source.mount_path:
            found = as_variables(source.mount_path, {k: os.fsencode(v) for k, v in found.items()})
        env |= found
    return env


def _read_file(path: str) -> dict[str, str]:
    try:
        # A pipe would block, or read as empty.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise _unreadable(f"{path} is not a regular file")
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise _unreadable(f"{path} is larger than 1 MiB")
        text = decode_text(data)
    except OSError as error:
        raise _unreadable(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise _unreadable(f"{path}: {error}") from None
    env = {}
    for binding in parse_stream(io.StringIO(text, newline=None)):
        original = binding.original.string
        if binding.error or (binding.key and (binding.value is None or _odd_name(binding.key))):
            blank_lines = original[: len(original) - len(original.lstrip())].count("\n")
            raise _unreadable(f"{path}:{binding.original.line + blank_lines}: write NAME=value")
        if binding.key and binding.value is not None:
            env[binding.key] = binding.value
    return env


def _odd_name(name: str) -> bool:
    return "=" in name or not name.isprintable()


def _unreadable(detail: str) -> StartFailed:
    return StartFailed("its envFrom cannot be read", detail)
