"""A Package, as a function's `code`."""

import base64
import contextlib
import glob
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hotseat.compat.fission.sources import Part, Source
from hotseat.model.functions import DEFAULT_EXCLUDE
from hotseat.model.text import quoted

Json = dict[str, Any]

_UPLOAD = "archive://"
_BY_HAND = "its functions have no code until you add it"


def code_of(package: Source, uploads: Mapping[str, Source], save_to: Path | None) -> Json | None:
    spec = package.spec
    spec.skip("environment")
    if spec.part("deployment"):
        archive = spec.part("deployment")
        spec.drop("source", "is left out, since the package is built")
    elif archive := spec.part("source"):
        spec.note("source", "is used unbuilt; if it needs a build, point code at the result")
    else:
        spec.note("deployment", f"is missing; {_BY_HAND}")
        return None
    spec.drop("buildcmd", "no builder runs; build the code before you apply it")
    archive.skip("type")
    checksum, url = archive.part("checksum"), archive.text("url")
    checksum.skip("type", "sum")
    if archive.text("literal"):
        return _literal(archive, save_to)
    if url.startswith(_UPLOAD) and (upload := uploads.get(url.removeprefix(_UPLOAD))):
        return _files(upload)
    if url.startswith(_UPLOAD):
        archive.note("url", f"names an ArchiveUploadSpec that is not in the input; {_BY_HAND}")
    elif url and checksum.text("sum"):
        if "/v1/archive?" in url:
            archive.note("url", "is in Fission's own storage; copy it before you remove Fission")
        return {"url": url, "sha256": checksum.text("sum")}
    elif url:
        archive.note("url", f"{quoted(url)} has no checksum, which a download needs; {_BY_HAND}")
    else:
        archive.note("", f"has neither literal nor url; {_BY_HAND}")
    return None


def _literal(archive: Part, save_to: Path | None) -> Json | None:
    try:
        data = base64.b64decode("".join(archive.text("literal").split()), validate=True)
    except ValueError:
        archive.refuse("literal", "is not base64; export the package again")
    with contextlib.suppress(UnicodeDecodeError):
        if all(c.isprintable() or c in "\t\r\n" for c in data.decode()):
            return {"inline": data.decode()}
    if save_to is None:
        archive.note("literal", f"is not text; pass --save-archives DIR, or {_BY_HAND}")
        return None
    save_to.mkdir(parents=True, exist_ok=True)
    suffix = ".zip" if data.startswith(b"PK") else ""
    file = save_to / (hashlib.sha256(data).hexdigest()[:16] + suffix)
    file.write_bytes(data)
    return {"path": os.path.relpath(file)}


def _files(upload: Source) -> Json | None:
    """Fission puts each match at the archive's root, under its own name."""
    top = upload.top
    root = Path(top.text("rootdir") or upload.root)
    top.drop("exclude", "is left out, since Fission does not apply it either")
    patterns = top.texts("include")
    found: set[Path] = set()
    for pattern in patterns:
        matches = _matches(root, pattern)
        if not matches:
            top.note("include", f"{quoted(pattern)} matches no file; make it, and import again")
        found.update(matches)
    if not found and len(patterns) == 1 and glob.escape(patterns[0]) == patterns[0]:
        return {"path": os.path.relpath(root / patterns[0])}
    folders = {path.parent for path in found}
    if len(folders) != 1:
        top.note("include", f"does not name files of one folder; {_BY_HAND}")
        return None
    if len(found) == 1 and (only := min(found)).is_file():
        return {"path": os.path.relpath(only)}
    folder = folders.pop()
    if skipped := sorted(path.name for path in found if path.name in DEFAULT_EXCLUDE):
        top.note("include", f"matches {', '.join(skipped)}, which code.exclude leaves out")
    others = [f"/{glob.escape(p.name)}" for p in sorted(folder.iterdir()) if p not in found]
    exclude = {"exclude": [*DEFAULT_EXCLUDE, *others]} if others else {}
    return {"path": os.path.relpath(folder), **exclude}


def _matches(root: Path, pattern: str) -> list[Path]:
    names = glob.glob(pattern, root_dir=root, include_hidden=True)
    return [Path(os.path.abspath(root / name)) for name in names]
