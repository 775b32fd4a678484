"""The rules of a Pool."""

from hotseat.model.pools import PoolSpec, Runtime
from hotseat.model.rules.programs import check_command, check_env
from hotseat.model.rules.terms import VISIBLE_ASCII, Mistakes, is_dotted_name
from hotseat.model.text import quoted


def check_pool(spec: PoolSpec) -> Mistakes:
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
        if not is_dotted_name(module):
            cure = "write it as an import statement does, such as numpy or django.db"
            yield f"spec.preload[{index}]", f"{quoted(module)} is not a module name; {cure}"
    path = spec.readiness_path
    if path and not (path.startswith("/") and VISIBLE_ASCII.fullmatch(path)):
        cure = "start it with /, as in /healthz, and percent-encode spaces and all but ASCII"
        yield "spec.readinessPath", f"{quoted(path)} is not a request path; {cure}"
    yield from check_command(spec.command)
    yield from check_env(spec.env)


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
