"""What a resource must satisfy beyond the types of its fields.

Every rule yields the dotted path of a field and a message that ends with the cure.
"""

import ipaddress
import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from hotseat.model.errors import InvalidInput
from hotseat.model.groups import MAIN, MAX_TOOLBOXES, Group
from hotseat.model.keys import parse_tenant
from hotseat.model.mounts import MOUNT_PATH
from hotseat.model.path_templates import path_template
from hotseat.model.redaction import HIDDEN
from hotseat.model.references import parse_reference
from hotseat.model.resources import (
    Code,
    EnvSource,
    Fission,
    Function,
    FunctionSpec,
    Hibernation,
    Pool,
    PoolSpec,
    Program,
    Resource,
    Route,
    Runtime,
    State,
)
from hotseat.model.text import quoted, shortened

Mistakes = Iterator[tuple[str, str]]

TENANT_PLACEHOLDER = "{tenant}"
SEAT_IS_FIXED = "cannot be changed; declare a Hibernation of another name, or delete this one first"
RESERVED_VARIABLES = frozenset(
    ("PORT", "HOTSEAT_CODE", "HOTSEAT_WORKSPACE", "HOTSEAT_TENANT", "HOTSEAT_FUNCTION")
)

_SMALLEST_MEMORY_BYTES = 1_000_000

_LABEL = re.compile(r"[a-z0-9_]([-a-z0-9_]{0,61}[a-z0-9_])?")
_METHOD = re.compile(r"[-!#$%&'+.^_`|~0-9A-Z]+")
_DOT_SEGMENT = re.compile(r"(\.|%2e){1,2}", re.IGNORECASE)
_VISIBLE_ASCII = re.compile(r"[!-~]+")
# With a second `$` it is an escape, and is not filled in.
_LOGIN = re.compile(r"(?:^|(?<=//))[^/]*@(?!sha256:)")
_TENANT_REFERENCE = re.compile(r"(?<!\$)\$\(HOTSEAT_TENANT\)")
# A file such as `my-app.py` can be imported by name, though no import statement can spell it.
_MODULE_FILE = re.compile(r"[-\w]+(\.[-\w]+)*")


def mistakes(resource: Resource) -> Mistakes:
    """What is wrong with a resource by itself. Hosts, prefixes and the like must be canonical."""
    if isinstance(resource, Pool):
        yield from _pool(resource.spec)
    elif isinstance(resource, Function):
        yield from _function(resource.spec)
    elif isinstance(resource, Group):
        yield from _group(resource)
    else:
        try:
            parse_tenant(resource.spec.seat.tenant.encode(errors="surrogatepass"))
        except ValueError as error:
            yield "spec.seat.tenant", f"{error}; write it as its requests name it"


def check_change(old: Resource, new: Resource) -> None:
    """Raises InvalidInput if a stored resource may not become this one."""
    if isinstance(old, Hibernation) and isinstance(new, Hibernation) and old.seat != new.seat:
        raise InvalidInput(f"{new.title}: spec.seat: {SEAT_IS_FIXED}")


def mismatches(function: FunctionSpec | Program, pool: PoolSpec) -> Mistakes:
    """Why this function cannot run on this pool. The fields are the function's."""
    its_pool = f'pool "{function.pool}" has runtime {pool.runtime}'
    if pool.runtime == Runtime.EXEC and not function.command:
        yield "spec.command", f"{its_pool}, which needs one; add command: [node, app.js]"
    if pool.runtime != Runtime.EXEC and function.command:
        yield "spec.command", f"{its_pool}; remove the command, or use a pool with runtime exec"
    if pool.runtime == Runtime.PYTHON and function.handler:
        if ":" not in function.handler.replace("::", ""):
            yield from _handler(function.handler)
    elif pool.runtime != Runtime.FISSION and function.handler:
        yield "spec.handler", f"{its_pool}; remove the handler, or use a pool with runtime python"
    if pool.runtime == Runtime.PYTHON and not function.code and not function.handler:
        cure = "add code: {path: ./app}, or a handler that the pool's interpreter can import"
        yield "spec.code", f"there is nothing to run; {cure}"
    if pool.runtime.starts_warm:
        message = f"{its_pool}, whose servers start before the claim; use the pool's env instead"
        if function.env:
            yield "spec.env", message
        if function.env_from and pool.runtime != Runtime.FISSION:
            yield "spec.envFrom", message
    yield from _fission(function, its_pool, pool.runtime == Runtime.FISSION)
    keeps_memory = isinstance(function, FunctionSpec) and function.state is State.MEMORY
    if keeps_memory and not pool.memory_snapshots:
        yield "spec.state", f'state: memory needs memorySnapshots: true on pool "{function.pool}"'


def _fission(function: FunctionSpec | Program, its_pool: str, is_fission: bool) -> Mistakes:
    cure = "remove it, or use a pool with runtime fission"
    if not is_fission and function.fission != Fission():
        yield "spec.fission", f"{its_pool}; {cure}"
    if is_fission and function.fission.version == 1 and function.handler:
        yield "spec.handler", "version 1 takes none; remove it, or set fission.version: 2"
    for index, source in enumerate(function.env_from):
        field = f"spec.envFrom[{index}]"
        if is_fission and not source.mount_path:
            yield field, f"{its_pool}, which reads files; add mountPath: /secrets/NAMESPACE/NAME"
        elif source.mount_path and not is_fission:
            yield f"{field}.mountPath", f"{its_pool}; {cure}"


def _pool(spec: PoolSpec) -> Mistakes:
    yield from _runtime(spec)
    warm = spec.warm
    if warm.max is not None and warm.max < warm.min:
        yield "spec.warm.max", f"{warm.max} is below warm.min, {warm.min}; raise it, or lower min"
    if warm.min > spec.max_instances:
        problem = f"{warm.min} is above maxInstances, {spec.max_instances}"
        yield "spec.warm.min", f"{problem}; lower it, or raise maxInstances"
    if not spec.start_timeout.seconds:
        yield "spec.startTimeout", "must be longer than 0; write a duration such as 60s"
    for index, module in enumerate(spec.preload):
        if not _is_dotted_name(module):
            cure = "write it as an import statement does, such as numpy or django.db"
            yield f"spec.preload[{index}]", f"{quoted(module)} is not a module name; {cure}"
    path = spec.readiness_path
    if path and not (path.startswith("/") and _VISIBLE_ASCII.fullmatch(path)):
        cure = "start it with /, as in /healthz, and percent-encode spaces and all but ASCII"
        yield "spec.readinessPath", f"{quoted(path)} is not a request path; {cure}"
    yield from _command(spec.command)
    yield from _env(spec.env)


def _runtime(spec: PoolSpec) -> Mistakes:
    this = f"this pool has runtime {spec.runtime}"
    if spec.runtime == Runtime.HTTP and not spec.command:
        yield "spec.command", "runtime http needs one; add command: [node, server.js]"
    elif spec.runtime.starts_warm and not spec.command and not spec.image:
        yield "spec.command", f"runtime {spec.runtime} needs one, or on Kubernetes an image"
    if not spec.runtime.starts_warm and spec.command:
        cure = "move it to the function" if spec.runtime == Runtime.EXEC else "remove it"
        yield "spec.command", f"{this}; {cure}, or set runtime: http"
    if not spec.runtime.hosted:
        if spec.memory_snapshots:
            problem = f"{this}, and memory can be kept only for runtime python or sandbox"
            yield "spec.memorySnapshots", f"{problem}; remove it, and use state: workspace"
        if spec.python:
            yield "spec.python", f"{this}; remove it, or set runtime: python"
        if spec.preload:
            yield "spec.preload", f"{this}; remove it, or set runtime: python"
    elif spec.readiness_path:
        yield "spec.readinessPath", f"{this}, and only http and exec are probed; remove it"


def _function(spec: FunctionSpec) -> Mistakes:
    if spec.code:
        yield from _code(spec.code)
    # Without a colon it may be Fission's, which only the pool can tell.
    if spec.handler and ":" in spec.handler.replace("::", ""):
        yield from _handler(spec.handler)
    yield from _command(spec.command)
    yield from _env(spec.env)
    for index, source in enumerate(spec.env_from):
        yield from _env_source(source, f"spec.envFrom[{index}]")
    for index, route in enumerate(spec.routes):
        yield from _route(route, f"spec.routes[{index}]")
    if not spec.is_direct and not spec.routes:
        yield "spec.direct", "no request could reach this function; add routes, or use true"
    if spec.tenants.pattern:
        try:
            re.compile(spec.tenants.pattern)
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            problem = f"not a regular expression ({shortened(str(error))})"
            yield "spec.tenants.pattern", f'{problem}; write one such as "[a-z0-9-]+"'
    yield from _scale(spec)
    if spec.stateful:
        yield from _stateful(spec)
    for field, timeout in (
        ("spec.timeout", spec.timeout),
        ("spec.idleTimeout", spec.idle_timeout),
        ("spec.queue.timeout", spec.queue.timeout),
    ):
        if not timeout.seconds:
            yield field, "must be longer than 0; write a duration such as 60s"


def _group(group: Group) -> Mistakes:
    names = [toolbox.name for toolbox in group.spec.toolboxes]
    if len(names) > MAX_TOOLBOXES:
        yield "spec.toolboxes", f"has {len(names)}; a group has at most {MAX_TOOLBOXES}"
        return
    for index, name in enumerate(names):
        field = f"spec.toolboxes[{index}].name"
        if name == MAIN or re.fullmatch(r"agent-[0-9]+", name):
            yield field, f"{quoted(name)} is kept for an agent; choose another name"
        elif name in names[:index]:
            yield field, f"another toolbox is called {quoted(name)}; give each its own name"
    if group.spec.fork_of == group.metadata.name:
        yield "spec.forkOf", "a group cannot be a copy of itself; name another, or remove it"


def _scale(spec: FunctionSpec) -> Mistakes:
    if spec.scale.min > spec.scale.max:
        problem = f"{spec.scale.min} is above scale.max, {spec.scale.max}"
        yield "spec.scale.min", f"{problem}; lower it, or raise max"
    for field, target, example in (
        ("spec.scale.targetCpu", spec.scale.target_cpu, "500m"),
        ("spec.scale.targetMemory", spec.scale.target_memory, "256Mi"),
    ):
        if target and not target.amount:
            yield field, f"must be above 0; write an amount such as {example}"
    memory = spec.scale.target_memory
    if memory and 0 < memory.amount < _SMALLEST_MEMORY_BYTES:
        problem = f"{memory} is less than any process takes"
        yield "spec.scale.targetMemory", f"{problem}; write it with its unit, as in 256Mi"


def _stateful(spec: FunctionSpec) -> Mistakes:
    scale, one = spec.scale, "a stateful seat has one instance"
    if spec.oneshot:
        yield "spec.oneshot", "its instances keep nothing; remove it, or use state: none"
    if scale.min > 1:
        yield "spec.scale.min", f"{one}; remove it, or use state: none"
    for name, target in (
        ("targetInFlight", scale.target_in_flight),
        ("targetCpu", scale.target_cpu),
        ("targetMemory", scale.target_memory),
    ):
        if target:
            yield f"spec.scale.{name}", f"{one}; remove it, or use state: none"
    snapshots = spec.snapshots
    for name, lifetime in (("every", snapshots.every), ("expireAfter", snapshots.expire_after)):
        if not lifetime.seconds:
            yield f"spec.snapshots.{name}", "must be longer than 0; write a duration, or never"
    if snapshots.max_size.amount < 1:
        yield "spec.snapshots.maxSize", "is less than a byte; write an amount such as 500Mi"


def _code(code: Code) -> Mistakes:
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


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _handler(handler: str) -> Mistakes:
    module, _, attribute = handler.partition(":")
    if not _MODULE_FILE.fullmatch(module) or not _is_dotted_name(attribute):
        yield "spec.handler", f"{quoted(handler)} is not module:attribute; write it like main:app"
    elif module.endswith(".py"):
        cure = quoted(f"{module.removesuffix('.py')}:{attribute}")
        yield "spec.handler", f"{quoted(handler)} names a file, not a module; write {cure}"


def _command(command: tuple[str, ...]) -> Mistakes:
    if command and not command[0].strip():
        yield "spec.command[0]", "the program is empty; name one, as in [node, server.js]"
    for index, argument in enumerate(command):
        if _TENANT_REFERENCE.search(argument) and re.search(r"\s", argument):
            problem = "$(HOTSEAT_TENANT) inside a script would let a caller's text run as code"
            yield f"spec.command[{index}]", f'{problem}; use "$HOTSEAT_TENANT"'


def _env(env: Mapping[str, str]) -> Mistakes:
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


def _env_source(source: EnvSource, field: str) -> Mistakes:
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


def _route(route: Route, field: str) -> Mistakes:
    if route.host and (problem := _host_problem(route.host)):
        yield f"{field}.host", f"{quoted(route.host)} {problem}"
    if problem := _prefix_problem(route.prefix):
        yield f"{field}.prefix", f"{quoted(route.prefix)} {problem}"
    if route.path is not None and (problem := _path_problem(route)):
        yield f"{field}.path", f"{quoted(route.path)} {problem}"
    for index, method in enumerate(route.methods):
        if not _METHOD.fullmatch(method):
            cure = "write one such as GET, or leave methods out to allow all"
            yield f"{field}.methods[{index}]", f"{quoted(method)} is not an HTTP method; {cure}"
    if route.tenant is not None:
        try:
            parse_tenant(route.tenant.encode(errors="surrogatepass"))
        except ValueError as error:
            yield f"{field}.tenant", f"{error}; write another, or remove it"
    places = ["host"] * (route.host or "").count(TENANT_PLACEHOLDER)
    places += ["prefix"] * route.prefix.count(TENANT_PLACEHOLDER)
    places += ["path"] * len(re.findall(r"\{tenant[:}]", route.path or ""))
    places += ["tenant"] * (route.tenant is not None)
    if len(places) > 1:
        where = " and ".join(dict.fromkeys(places))
        yield f"{field}.{places[-1]}", f"the tenant is named more than once, in {where}; keep one"


def _host_problem(host: str) -> str | None:
    if host.startswith("[") and host.endswith("]"):
        try:
            ipaddress.IPv6Address(host[1:-1])
        except ValueError:
            return "is not an IPv6 address; write one such as [::1]"
        return None
    if "/" in host:
        return "has a scheme or a path; write the host alone, and put the path in prefix"
    if ":" in host:
        return "has a port; write the host alone, which matches on every port"
    if "*" in host:
        return 'has a wildcard; write "{tenant}.example.com", or leave host out to match any'
    if not host.isascii():
        return "is not ASCII; write its xn-- form, which is what browsers send"
    labels = [label for label in host.split(".") if label != TENANT_PLACEHOLDER]
    if any("{" in label for label in labels):
        return 'may only have {tenant} as a whole label; write it like "{tenant}.example.com"'
    if len(host) > 253 or not all(_LABEL.fullmatch(label) for label in labels):
        return "is not a lower-case host name or an IP address; write one such as api.example.com"
    return None


def _path_problem(route: Route) -> str | None:
    if route.prefix != "/":
        return "stands beside a prefix; keep one of them"
    if not route.path or not route.path.startswith("/"):
        return "does not start with /; write it like /users/{id}"
    try:
        shape = path_template(route.path).shape
    except ValueError as error:
        return str(error)
    if any(re.search(r"[?#]|%[0-9A-Fa-f]{2}", part) for variable, part in shape if not variable):
        return "has a query, a fragment or an escape; write the path alone, and decoded"
    return None


def _prefix_problem(prefix: str) -> str | None:
    if not prefix.startswith("/"):
        return "does not start with /; write it like /api"
    if not _VISIBLE_ASCII.fullmatch(prefix) or "\\" in prefix:
        return "has a space, a backslash or a character outside ASCII; percent-encode it"
    if "?" in prefix or "#" in prefix:
        return "has a query or a fragment; write the path alone"
    segments = [s for s in prefix[1:].split("/") if s != TENANT_PLACEHOLDER and prefix != "/"]
    if any(not segment or _DOT_SEGMENT.fullmatch(segment) for segment in segments):
        return 'has an empty, "." or ".." segment; write it like /api/v1'
    if any("{" in segment or "}" in segment for segment in segments):
        return 'may only have {tenant} as a whole segment; write it like "/t/{tenant}"'
    if "*" in prefix:
        return "has a wildcard; remove it, since a prefix matches every path below it"
    return None
