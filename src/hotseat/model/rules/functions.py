"""The rules of a Function, by itself and on its pool."""

import re

from hotseat.model.functions import Fission, FunctionSpec, Program, State
from hotseat.model.pools import PoolSpec, Runtime
from hotseat.model.rules.programs import (
    check_code,
    check_command,
    check_env,
    check_env_source,
    check_handler,
)
from hotseat.model.rules.routes import check_route
from hotseat.model.rules.terms import Mistakes
from hotseat.model.text import shortened

_SMALLEST_MEMORY_BYTES = 1_000_000


def mismatches(function: FunctionSpec | Program, pool: PoolSpec) -> Mistakes:
    """Why this function cannot run on this pool. The fields are the function's."""
    its_pool = f'pool "{function.pool}" has runtime {pool.runtime}'
    if pool.runtime == Runtime.EXEC and not function.command:
        yield "spec.command", f"{its_pool}, which needs one; add command: [node, app.js]"
    if pool.runtime != Runtime.EXEC and function.command:
        yield "spec.command", f"{its_pool}; remove the command, or use a pool with runtime exec"
    if pool.runtime == Runtime.PYTHON and function.handler:
        if ":" not in function.handler.replace("::", ""):
            yield from check_handler(function.handler)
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


def check_function(spec: FunctionSpec) -> Mistakes:
    if spec.code:
        yield from check_code(spec.code)
    # Without a colon it may be Fission's, which only the pool can tell.
    if spec.handler and ":" in spec.handler.replace("::", ""):
        yield from check_handler(spec.handler)
    yield from check_command(spec.command)
    yield from check_env(spec.env)
    for index, source in enumerate(spec.env_from):
        yield from check_env_source(source, f"spec.envFrom[{index}]")
    for index, route in enumerate(spec.routes):
        yield from check_route(route, f"spec.routes[{index}]")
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
