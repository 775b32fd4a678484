"""An `envFrom` entry with a `mountPath` gives files, which travel among a claim's variables: the
name is the file's absolute path, and the value is in base64."""

import base64
import re
from collections.abc import Mapping

from hotseat.model.errors import StartFailed
from hotseat.model.text import quoted

ROOTS = ("secrets", "configs")

_NAME = r"(?!\.\.?(?:/|\Z))[-.\w]{1,253}"
MOUNT_PATH = re.compile(rf"/(?:{'|'.join(ROOTS)})(?:/{_NAME})+", re.ASCII)


def as_variables(mount_path: str, files: Mapping[str, bytes]) -> dict[str, str]:
    for name in files:
        if not re.fullmatch(_NAME, name, re.ASCII):
            detail = f'{quoted(name)} cannot name a file; use letters, digits, "-", "_" and "."'
            raise StartFailed("its envFrom cannot be read", detail)
    return {f"{mount_path}/{name}": base64.b64encode(data).decode() for name, data in files.items()}


def files_among(env: Mapping[str, str]) -> dict[str, bytes]:
    return {path: base64.b64decode(v) for path, v in env.items() if MOUNT_PATH.fullmatch(path)}
