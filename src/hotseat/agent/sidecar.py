"""The agent of one pod. `wire/agent_calls.py` and `wire/keep_calls.py` describe its calls."""

import asyncio
import contextlib
import functools
import importlib
import logging
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hotseat.agent.assignment import assign
from hotseat.agent.pod_apps import APPS
from hotseat.agent.pod_code import PodCode, load_fetchers
from hotseat.agent.pod_gate import PodGate
from hotseat.agent.serving import Reply, Request, Server
from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.model.pools import Runtime
from hotseat.model.values import from_json, to_json
from hotseat.wire.agent_calls import (
    ASSIGN,
    MAX_DETAIL_CHARACTERS,
    MAX_ORDER_BYTES,
    START_FAILED,
    Failure,
    Order,
)
from hotseat.wire.control import InstanceFolder
from hotseat.wire.keep_calls import RECALL, REFRESH, RESTORE, SAVE, Charge
from hotseat.wire.pods import ASSIGN_PATH, CLAIM_PATH, DUTY_RECORD, PROBE_HOLD_SECONDS, READY_PATH
from hotseat.wire.tokens import Audience, BadToken, Grant, Verifier

if TYPE_CHECKING:
    from hotseat.agent.pod_workspace import PodWorkspace

log = logging.getLogger(__name__)

_LAST_REPLY_SECONDS = 0.5
_KEEP_PATHS = {f"/{action}": action for action in (RESTORE, SAVE, REFRESH, RECALL)}
_PR_SET_DUMPABLE = 4


@dataclass(frozen=True)
class SidecarSettings:
    """`folder` is shared with the app. `state` is not, and outlasts a restart of the agent."""

    identity: Audience
    public_key: str
    runtime: Runtime
    readiness_path: str | None
    folder: Path
    state: Path
    host: str
    port: int
    app_port: int
    gate_port: int
    grace_seconds: int


class Sidecar:
    def __init__(self, settings: SidecarSettings) -> None:
        self._settings = settings
        self._verifier = Verifier(settings.public_key, settings.identity)
        self._folder = InstanceFolder(settings.folder)
        self._app = APPS[settings.runtime](
            self._folder, settings.host, settings.app_port, settings.readiness_path
        )
        self._gate = PodGate(settings.host, settings.gate_port, settings.app_port)
        self._mark = settings.state / "assigned"
        # Nothing here will serve again: an earlier agent took an order, or the app has ended.
        self._spent = self._mark.exists()
        self._warm = asyncio.Event()
        self._assignments: dict[str, asyncio.Task[Reply]] = {}  # At most one, by its body's hash.
        self._proof: bytes | None = None
        self._workspace: PodWorkspace | None = None
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        """Serve until SIGTERM, and after that until the app has ended and its state is saved."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        if (self._settings.state / DUTY_RECORD).exists():
            self._spent = True
            (await self._open_workspace()).resume()
        server = Server(self._handle)
        await server.start(self._settings.host, self._settings.port)
        warming = asyncio.create_task(self._warm_up())
        await self._stopping.wait()
        if self._workspace is not None:
            await self._workspace.finish()
        await self._app.until_ended()
        warming.cancel()
        await self._gate.close()
        await server.close(_LAST_REPLY_SECONDS)

    async def _warm_up(self) -> None:
        await self._app.until_warm()
        self._warm.set()
        await asyncio.to_thread(load_fetchers)

    async def _handle(self, request: Request) -> Reply:
        call = request.method, request.path
        if call == ("GET", READY_PATH):
            return await self._ready()
        if call == ("GET", CLAIM_PATH):
            return await self._claim()
        action = ASSIGN if request.path == ASSIGN_PATH else _KEEP_PATHS.get(request.path)
        if request.method != "POST" or action is None:
            return _refusal(404, "it has no such call")
        try:
            token = request.headers.get(b"authorization", b"").removeprefix(b"Bearer ")
            grant = self._verifier.verify(token, action)
            if request.body_bytes > MAX_ORDER_BYTES:
                return _refusal(413, "the order passes the limit of 16 MiB")
            _hide_memory()
            grant.check_body(body := await request.body())
            return await (self._take if action == ASSIGN else self._keep)(grant, body)
        except BadToken as error:
            return _refusal(401, str(error))

    async def _ready(self) -> Reply:
        if not self._spent:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(PROBE_HOLD_SECONDS):
                    await self._warm.wait()
        return Reply(200 if self._warm.is_set() and not self._spent else 503)

    async def _claim(self) -> Reply:
        if self._proof is None or not await self._runs():
            return Reply(409)
        return Reply(200, self._proof)

    async def _runs(self) -> bool:
        if not self._spent and not await self._app.runs():
            self._spent = True
        return not self._spent

    async def _keep(self, grant: Grant, body: bytes) -> Reply:
        try:
            charge = from_json(body, Charge)
        except ValueError:
            return _refusal(400, "the charge cannot be read")
        grant.check_seat(charge.seat)
        if grant.action == RESTORE:
            await self._warm.wait()
            await self._open_workspace()
            if self._assignments or self._stopping.is_set() or not await self._runs():
                return _refusal(410, "it has been assigned already, or its app has ended")
        if self._workspace is None:
            return _refusal(409, "it keeps no workspace")
        from hotseat.snapshots.keeping_errors import failure_of

        keep = self._workspace
        try:
            work = {
                RESTORE: keep.restore,
                SAVE: keep.save,
                REFRESH: keep.refresh,
                RECALL: keep.recall,
            }[grant.action]
            return Reply(200, to_json(await work(charge)))
        except HotseatError as error:
            failure = failure_of(error)
            return _refusal(409, failure.summary, failure.detail, failure.kind)

    async def _open_workspace(self) -> "PodWorkspace":
        await asyncio.to_thread(importlib.import_module, "hotseat.agent.pod_workspace")
        from hotseat.agent.pod_workspace import PodWorkspace

        settings = self._settings
        # The other half is for the last save.
        app_seconds = settings.grace_seconds / 2
        self._workspace = self._workspace or PodWorkspace(
            self._folder, settings.state, settings.identity.name, app_seconds, self._app.runs
        )
        return self._workspace

    async def _take(self, grant: Grant, body: bytes) -> Reply:
        try:
            order = from_json(body, Order)
        except ValueError:
            return _refusal(400, "the order cannot be read")
        grant.check_seat(order.instance.seat)
        if not (self._assignments or self._spent or order.repeats):
            self._assignments[grant.body] = asyncio.create_task(self._fulfil(order))
        assignment = self._assignments.get(order.repeats or grant.body)
        if assignment is None:
            return _refusal(409, "it has been assigned already, or never got the order")
        reply = await asyncio.shield(assignment)
        if reply.status == 200 and not await self._runs():
            return _refusal(410, "its app has ended")
        return reply

    async def _fulfil(self, order: Order) -> Reply:
        assert order.instance.claim is not None
        try:
            self._mark.touch(exist_ok=False)
            await self._warm.wait()
            if not await self._runs():
                raise InstanceGone("its app has ended")
            workspace = await self._open_workspace() if order.instance.epoch else self._workspace
            if workspace is not None:
                workspace.require_restored(order.instance.seat, order.instance.epoch)
            await self._start(order)
            if not order.instance.gated:
                self._open_gate(order.instance.claim.secret)
            if workspace is not None:
                workspace.count_writes()
        except (InstanceGone, OSError) as error:
            return _refusal(410, str(error))
        except StartFailed as error:
            log.warning("%s", error)
            return _refusal(START_FAILED, error.summary, error.detail)
        except HotseatError as error:
            return _refusal(410, str(error))
        self._proof = order.instance.claim.proof.encode()
        return Reply(200)

    def _open_gate(self, secret: str) -> None:
        try:
            self._gate.open(secret)
        except OSError as error:
            detail = f"{error.strerror}; leave port {self._settings.gate_port} to the pod's agent"
            raise StartFailed("its gate cannot listen", detail) from None

    async def _start(self, order: Order) -> None:
        code = PodCode(self._settings.state, order.registry)
        try:
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self._app.watch_start())
                await assign(
                    order.instance, order.program, order.env, self._folder, code, self._app.ask
                )
                watching.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None


@functools.cache
def _hide_memory() -> None:
    """The app has the agent's user. Its other group hides the agent already, unless a
    `podTemplate` or a policy has made the groups the same."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def _refusal(status: int, summary: str, detail: str = "", kind: str = "") -> Reply:
    failure = Failure(summary=_sendable(summary), detail=_sendable(detail), kind=kind)
    return Reply(status, to_json(failure))


def _sendable(text: str) -> str:
    return text[:MAX_DETAIL_CHARACTERS].encode(errors="replace").decode()
