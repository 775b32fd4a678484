"""A pod's agent, as `agent/sidecar.py` behaves, and the controller's line to it.

A call is one message: its action, the uid that its token would name, and its body.
"""

import asyncio
import contextlib
import signal

import aiohttp

from hotseat.agent.gate import serve_gate
from hotseat.backends.kubernetes.pod_spec import AGENT_PORT, APP_PORT, GATE_PORT
from hotseat.model.errors import HotseatError
from hotseat.model.values import from_json, to_json
from hotseat.snapshots.keeping_errors import failure_of
from hotseat.wire.agent_calls import ASSIGN, START_FAILED, Failure, Order
from hotseat.wire.keep_calls import RESTORE, Charge
from simulation.network import Socket
from simulation.workspaces import Workspace

# A Python instance has its gate inside. Here the agent's gate stands in, before this port.
INNER_PORT = 8000
_CONNECT_SECONDS = 3


async def post(line, instance, action, body):
    """In place of `AgentLine.post`."""
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(instance.host, instance.agent_port)
    except ConnectionError as error:
        raise aiohttp.ClientConnectorError(None, error) from None
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(f"{action} {instance.uid} ".encode() + body)
        if answer := await reader.read():
            return int(answer[:3]), answer[3:]
    raise aiohttp.ServerDisconnectedError


def _refusal(status, summary):
    return status, Failure(summary=summary)


class Agent:
    def __init__(self, pod, *, restarted):
        self._pod = pod
        self._spent = restarted
        self._workspace = None
        self._order = self._assignment = self._proof = None

    async def run(self):
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, stopping.set)
        if self._pod.duty:
            self._workspace = Workspace(self._pod)
        await loop.create_server(lambda: _Call(self), port=AGENT_PORT)
        await stopping.wait()
        if self._workspace:
            await self._workspace.finish()

    @property
    def _runs(self):
        return not self._spent and not self._pod.app_ended.is_set()

    def proof(self):
        if self._proof and self._runs:
            return b"HTTP/1.1 200 OK\r\n\r\n" + self._proof
        return b"HTTP/1.1 409 Conflict\r\n\r\n"

    async def answer(self, action, uid, body):
        if uid != self._pod.uid:
            return _refusal(401, "the token is for another pod")
        if action == ASSIGN:
            return await self._take(body)
        if action == RESTORE:
            if self._order or not self._runs:
                return _refusal(410, "it has been assigned already, or its app has ended")
            self._workspace = self._workspace or Workspace(self._pod)
        if self._workspace is None:
            return _refusal(409, "it keeps no workspace")
        try:
            return 200, await getattr(self._workspace, action)(from_json(body, Charge))
        except HotseatError as error:
            return 409, failure_of(error)

    async def _take(self, body):
        if not self._order and not self._spent:
            self._order = body
            self._assignment = asyncio.create_task(self._fulfil(from_json(body, Order)))
        if body != self._order:
            return _refusal(409, "it has been assigned already")
        reply = await asyncio.shield(self._assignment)
        return reply if self._runs else _refusal(410, "its app has ended")

    async def _fulfil(self, order):
        pod, claim = self._pod, order.instance.claim
        try:
            if claim.epoch:
                self._workspace = self._workspace or Workspace(pod)
                self._workspace.require_restored(claim.seat, claim.epoch)
            await asyncio.sleep(pod.world.start_seconds(claim.seat))
            if not self._runs:
                return _refusal(410, "its app has ended")
            if order.env.get("BROKEN"):
                return _refusal(START_FAILED, "its code does not load")
            if claim.epoch:
                self._workspace.count_writes()
        except HotseatError as error:
            return _refusal(410, str(error))
        pod.claim, self._proof = claim, claim.proof.encode()
        pod.world.promises.assigned(pod)
        ports = (APP_PORT, INNER_PORT) if pod.gated else (GATE_PORT, APP_PORT)
        gate = serve_gate(Socket(ports[0]), claim.secret, (pod.host, ports[1]), _never())
        (pod.app_process if pod.gated else pod.agent_process).start(gate)
        return 200, None


def _never():
    return asyncio.get_running_loop().create_future()


class _Call(asyncio.Protocol):
    def __init__(self, agent):
        self._agent = agent

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        if data.startswith(b"GET "):
            self._reply(self._agent.proof())
        else:
            self._task = asyncio.create_task(self._answer(*data.decode().split(" ", 2)))

    async def _answer(self, action, uid, body):
        status, answer = await self._agent.answer(action, uid, body.encode())
        self._reply(b"%d%b" % (status, to_json(answer)))

    def _reply(self, data):
        self._transport.write(data)
        self._transport.close()
