"""The rules of what an instance is started from: code, a command and variables."""

import posixpath
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from hotseat.model.functions import Code, EnvSource
from hotseat.model.mounts import MOUNT_PATH
from hotseat.model.redaction import HIDDEN
from hotseat.model.references import parse_reference
from hotseat.model.rules.terms import Mistakes, is_dotted_name
from hotseat.model.text import quoted

RESERVED_VARIABLES = frozenset(
    ("PORT", "HOTSEAT_CODE", "HOTSEAT_WORKSPACE", "HOTSEAT_TENANT", "HOTSEAT_FUNCTION")
)
_LOGIN = re.compile(r"(?:^|(?<=//))[^/]*@(?!sha256:)")
# With a second `$` it is an escape, and is not filled in.
_TENANT_REFERENCE = re.compile(r"(?<!\$)\$\(HOTSEAT_TENANT\)")
# A file such as `my-app.py` can be imported by name, though no import statement can spell it.
_MODULE_FILE = re.compile(r"[-\w]+(\.[-\w]+)*")


def check_code(code: Code) -> Mistakes:
    given = [name for name in ("path", "inline", "url", "oci") if getattr(code, name)]
    if len(given) != 1:
        problem = f"has {' and '.join(given)}" if given else "names no code"
        yield "spec.code", f"{problem}; give exactly one of path, inline, url and oci"
    if code.oci:
        try:
            parse_reference(code.oci)
        except ValueError as error:
            yield "spec.code.oci", f"{quoted(_LOGIN.sub(f'{HIDDEN}@', code.oci))} {error}"
    if code.url and not _is_http_url(code.url):
        yield "spec.code.url", "not an HTTP(S) URL; write one such as https://example.com/app.zip"
    if code.url and not code.sha256:
        yield "spec.code.sha256", "url needs it; add what sha256sum prints for the download"
    if code.sha256 and code.inline:
        yield "spec.code.sha256", "inline code has none; remove it"
    elif code.sha256 and not re.fullmatch(r"[0-9a-f]{64}", code.sha256):
        problem = f"{quoted(code.sha256)} is not 64 hexadecimal digits"
        yield "spec.code.sha256", f"{problem}; write what sha256sum prints"
    for index, pattern in enumerate(code.exclude):
        if pattern.startswith("!"):
            cure = "list only what to leave out"
            yield f"spec.code.exclude[{index}]", f"{quoted(pattern)} is a negation; {cure}"
    for index, folder in enumerate(code.python_path):
        if posixpath.normpath(folder).split("/")[0] in ("", ".."):
            cure = "write a folder relative to the code's root, such as src"
            yield f"spec.code.pythonPath[{index}]", f"{quoted(folder)} is outside the code; {cure}"


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


def check_handler(handler: str) -> Mistakes:
    module, _, attribute = handler.partition(":")
    if not _MODULE_FILE.fullmatch(module) or not is_dotted_name(attribute):
        yield "spec.handler", f"{quoted(handler)} is not module:attribute; write it like main:app"
    elif module.endswith(".py"):
        cure = quoted(f"{module.removesuffix('.py')}:{attribute}")
        yield "spec.handler", f"{quoted(handler)} names a file, not a module; write {cure}"


def check_command(command: tuple[str, ...]) -> Mistakes:
    if command and not command[0].strip():
        yield "spec.command[0]", "the program is empty; name one, as in [node, server.js]"
    for index, argument in enumerate(command):
        if _TENANT_REFERENCE.search(argument) and re.search(r"\s", argument):
            problem = "$(HOTSEAT_TENANT) inside a script would let a caller's text run as code"
            yield f"spec.command[{index}]", f'{problem}; use "$HOTSEAT_TENANT"'


def check_env(env: Mapping[str, str]) -> Mistakes:
    for name in env:
        yield from _variable(name, f"spec.env.{name}" if name and "=" not in name else "spec.env")


def _variable(name: str, field: str) -> Mistakes:
    if name in RESERVED_VARIABLES:
        yield field, f"Hotseat sets {name} itself; remove it"
    elif not name or "=" in name or " " in name or not name.isprintable():
        cure = 'write a name such as API_KEY, without "=", spaces or control characters'
        before, equals, value = name.partition("=")  # What follows may be a secret.
        shown = f"{before}{equals}{HIDDEN if value else ''}"
        yield field, f"{quoted(shown)} is not a variable name; {cure}"


def check_env_source(source: EnvSource, field: str) -> Mistakes:
    given = [name for name in ("file", "inherit", "secret") if getattr(source, name)]
    given += ["configMap"] if source.config_map else []
    if source.mount_path and not MOUNT_PATH.fullmatch(source.mount_path):
        problem = f"{quoted(source.mount_path)} is not a folder below /secrets or /configs"
        yield f"{field}.mountPath", f"{problem}; write one such as /secrets/default/acme"
    if len(given) != 1:
        problem = f"has {' and '.join(given)}" if given else "names no source"
        yield (
            field,
            f"{problem}; give each entry exactly one of file, inherit, secret and configMap",
        )
    for index, name in enumerate(source.inherit):
        yield from _variable(name, f"{field}.inherit[{index}]")
