"""Serving the dashboard's files. They hold no data, so they need no token."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

FOLDER = Path(__file__).with_name("dashboard")

_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_TYPES[".svg"] = "image/svg+xml"
# The last two make the browser refuse any text as markup, should a script ever offer it some.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _File(NamedTuple):
    body: bytes
    media_type: str
    etag: str


@functools.cache
def _files() -> dict[str, _File]:
    """By URL path. Read together, so that an upgrade on disk cannot mix two versions."""
    files = {}
    for path in FOLDER.rglob("*"):
        if path.suffix in _TYPES:
            name, body = path.relative_to(FOLDER).as_posix(), path.read_bytes()
            target = "/" if name == "index.html" else f"/dashboard/{name}"
            files[target] = _File(body, _TYPES[path.suffix], hashlib.sha256(body).hexdigest()[:32])
    return files


@web.middleware
async def serve_dashboard(request: web.Request, handler: Handler) -> web.StreamResponse:
    ours = request.path == "/" or request.path.startswith("/dashboard/")
    file = _files().get(request.path) if ours and request.method in ("GET", "HEAD") else None
    if file is None:
        return await handler(request)
    headers = _HEADERS | {"ETag": f'"{file.etag}"'}
    if any(known.value == file.etag for known in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    return web.Response(
        body=file.body, content_type=file.media_type, charset="utf-8", headers=headers
    )
