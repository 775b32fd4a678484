"""Manifests in files and folders."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from hotseat.model.manifest.documents import Reading, collector_paused, parse
from hotseat.model.manifest.nodes import MAX_MANIFEST_BYTES, Unreadable
from hotseat.model.manifest.recognition import (
    could_be_manifest,
    holds_resource,
    resembles_manifest,
)
from hotseat.model.manifest.report import Declared
from hotseat.model.text import visible

_STANDARD_INPUT = Path("-")
_SUFFIXES = (".yaml", ".yml", ".json")


def manifest_files(paths: Sequence[Path]) -> list[Path]:
    """The files that `read_paths` would open. A path that cannot be listed stands for itself."""
    files: list[Path] = []
    for path in paths:
        try:
            files += _listing(path) if _is_folder(path) else [path]
        except OSError:
            files.append(path)
    return list(dict.fromkeys(files))


@collector_paused()
def read_paths(paths: Sequence[Path]) -> list[Declared]:
    """The resources in these files and folders, or InvalidInput with a line for each mistake."""
    reading = Reading()
    done: set[str] = set()
    for path in paths:
        in_folder = _is_folder(path)
        try:
            files = _listing(path) if in_folder else [path]
        except OSError as error:
            reading.report.add(_unreadable(path, error))
            continue
        for file in files:
            identity = "-" if file == _STANDARD_INPUT else os.path.realpath(file)
            if identity not in done and _read_file(file, in_folder, reading):
                done.add(identity)
    return reading.finish()


def _is_folder(path: Path) -> bool:
    return path != _STANDARD_INPUT and os.path.isdir(path)


def _listing(folder: Path) -> list[Path]:
    names = (name for name in sorted(os.listdir(folder)) if not name.startswith("."))
    files = (folder / name for name in names if name.lower().endswith(_SUFFIXES))
    # A dangling link stays in, to be reported: it may have led to a manifest.
    return [file for file in files if os.path.isfile(file) or not os.path.exists(file)]


def _read_file(file: Path, in_folder: bool, reading: Reading) -> bool:
    """False if the file was passed over as not being a manifest."""
    source = "<stdin>" if file == _STANDARD_INPUT else str(file)
    try:
        data = _contents(file)
        folder = Path(os.path.abspath(file)).parent
    except OSError as error:
        reading.report.add(_unreadable(file, error))
        return True
    if in_folder and not could_be_manifest(data):
        return False
    try:
        documents = parse(data, source)
    except Unreadable as error:
        if in_folder and not resembles_manifest(data):
            return False
        reading.refuse(source, error)
        return True
    if in_folder and not any(holds_resource(document.root) for document in documents):
        return False
    reading.add(documents, source, folder)
    return True


def _contents(file: Path) -> bytes:
    """Up to one byte past the limit, which is enough to refuse it."""
    if file == _STANDARD_INPUT:
        return sys.stdin.buffer.read(MAX_MANIFEST_BYTES + 1)
    with file.open("rb") as stream:
        return stream.read(MAX_MANIFEST_BYTES + 1)


def _unreadable(path: Path, error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return visible(f"{path}: no such file or folder; check the path")
    return visible(f"{path}: cannot be read ({error.strerror}); check the path and its permissions")
