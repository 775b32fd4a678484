"""The sandbox's application. A fork parent imports this, so nothing here may know a tenant."""

import re
from collections.abc import Awaitable, Callable

from hotseat.runtime.asgi import Receive, Scope, Send
from hotseat.runtime.resuming import ON_RESUME
from hotseat.runtime.sandbox import children, commands, files, packages, ports
from hotseat.runtime.sandbox.calls import Call, CallerLeft, Refusal
from hotseat.runtime.sandbox.interpreter import Interpreter
from hotseat.wire.control import GRANT_HEADER

_PORT = re.compile(rb"/ports/(\d{1,5})(/.*)?")
_PROCESS = re.compile(r"/processes/([^/]+)(.*)")

_interpreter = Interpreter()
_ROUTES: dict[str, dict[str, Callable[..., Awaitable[None]]]] = {
    "/run": {"POST": commands.run},
    "/processes": {"GET": commands.list_all, "POST": commands.start},
    "/processes/ID": {"GET": commands.describe, "DELETE": commands.kill},
    "/processes/ID/output": {"GET": commands.output},
    "/processes/ID/input": {"POST": commands.write},
    "/processes/ID/signal": {"POST": commands.send_signal},
    "/processes/ID/size": {"PUT": commands.resize},
    "/python": {"POST": _interpreter.run, "DELETE": _interpreter.reset},
    "/files": {"GET": files.read, "PUT": files.write, "DELETE": files.remove},
    "/files/stat": {"GET": files.describe},
    "/folders": {"GET": files.list_folder, "PUT": files.make_folder},
}


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        return await _live(receive, send)
    call = Call(scope, receive, send)
    try:
        await _dispatch(call)
    except Refusal as refusal:
        await call.refuse(refusal)
    except OSError as error:
        await call.refuse(Refusal.of(error))
    except ValueError as error:
        await call.refuse(Refusal("bad-request", str(error)))
    except CallerLeft:
        pass


async def _dispatch(call: Call) -> None:
    scope = call.scope
    grant = next((value for name, value in scope["headers"] if name == GRANT_HEADER), b"")
    if grant.isdigit():
        return await ports.pass_on(call, int(grant), scope["raw_path"])
    if grant != b"seat":
        raise Refusal("unauthenticated", 'a sandbox needs a token; "hotseat token" issues one')
    if port := _PORT.fullmatch(scope["raw_path"]):
        return await ports.pass_on(call, int(port[1]), port[2] or b"/")
    process = _PROCESS.fullmatch(scope["path"])
    methods = _ROUTES.get(f"/processes/ID{process[2]}" if process else scope["path"])
    if methods is None:
        raise Refusal("not-found", f"a sandbox has only {', '.join(_ROUTES)} and /ports/N")
    if scope.get("method") not in methods:
        raise Refusal("method-not-allowed", f"use {' or '.join(methods)}")
    return await methods[scope["method"]](call, *([process[1]] if process else []))


async def _live(receive: Receive, send: Send) -> None:
    await receive()
    children.adopt_orphans()
    packages.prepare()
    ON_RESUME.append(_resume)
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await children.end_all()
    await send({"type": "lifespan.shutdown.complete"})


def _resume(env: dict[str, str]) -> None:
    children.adopt_orphans()
    packages.activate()
    _interpreter.resume(env)
