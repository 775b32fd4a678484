"""The agents in pods, as a controller calls them."""

import hashlib
import logging
from collections.abc import Awaitable, Callable, Iterable

import aiohttp
from msgspec.structs import replace

from hotseat.controller.agent_line import AgentLine
from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.model.functions import Code, Program
from hotseat.model.instances import Instance
from hotseat.model.values import from_json, to_json
from hotseat.snapshots.code_artifact import CodeRegistry, code_layer, reference_of
from hotseat.snapshots.docker_config import login_for
from hotseat.snapshots.registry import Registry
from hotseat.snapshots.registry_transport import RESTART_SECONDS
from hotseat.wire.agent_calls import (
    ASSIGN,
    MAX_ORDER_BYTES,
    START_FAILED,
    Failure,
    Order,
    RegistryAccess,
)
from hotseat.wire.keyring import Keyring

log = logging.getLogger(__name__)

_NOT_UPLOADED = (
    'code.path names files on another machine; apply this function with "hotseat apply", '
    "which uploads them"
)


class CodeNotUploaded(HotseatError):
    """A function still has the `code.path` that it was written with."""


class PodAgents:
    """`docker_config_of(namespace)` gives a namespace's own registry credentials, if any."""

    def __init__(
        self,
        keys: Keyring,
        registry: CodeRegistry | None,
        docker_config_of: Callable[[str], Awaitable[bytes | None]],
    ) -> None:
        self._line = AgentLine(keys)
        self._registry = registry
        self._docker_config_of = docker_config_of

    async def prepare(self, code: Code, namespace: str) -> None:
        if code.path:
            raise CodeNotUploaded(_NOT_UPLOADED)
        if not code.oci:
            return
        access = await self._access(code, namespace)
        async with Registry(access, restart_seconds=RESTART_SECONDS) as registry:
            await code_layer(registry, code)

    async def assign(self, instance: Instance, program: Program, env: dict[str, str]) -> None:
        order = await self._order(instance, program, env)
        body = to_json(order)
        if len(body) > MAX_ORDER_BYTES:
            raise StartFailed("its variables and inline code pass the limit of 16 MiB")
        try:
            try:
                status, answer = await self._line.post(instance, ASSIGN, body)
            except (aiohttp.ClientConnectorError, TimeoutError):
                raise
            except aiohttp.ClientError:
                # The agent may be half-way through, and takes the same order again.
                status, answer = await self._line.post(instance, ASSIGN, _repeated(order, body))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _gone(instance, f"cannot be reached ({type(error).__name__})") from None
        if status == 200:
            return
        try:
            failure = from_json(answer, Failure)
        except (ValueError, RecursionError):
            raise _gone(instance, f"answered {status}") from None
        if status == START_FAILED:
            raise StartFailed(failure.summary, failure.detail)
        raise _gone(instance, f"refused: {failure.summary}")

    async def sweep(self, in_use: Iterable[Code]) -> None:
        """A pod's code goes with the pod."""

    async def close(self) -> None:
        await self._line.close()

    async def _order(self, instance: Instance, program: Program, env: dict[str, str]) -> Order:
        code, access = program.code, None
        if code and code.path:
            raise StartFailed("its code has not been uploaded", _NOT_UPLOADED)
        if code and code.oci:
            try:
                access = await self._access(code, instance.pool.namespace)
            except HotseatError as error:
                raise StartFailed("its code cannot be fetched", str(error)) from None
        return Order(instance=instance, program=program, env=env, registry=access)

    async def _access(self, code: Code, namespace: str) -> RegistryAccess:
        host = reference_of(code).host
        access = self._registry.access_to(host) if self._registry else RegistryAccess(host=host)
        own = login_for(await self._docker_config_of(namespace), host)
        return replace(access, login=own) if own else access


def _repeated(order: Order, body: bytes) -> bytes:
    """Without credentials: by now the tenant's code may be what listens at the agent's port."""
    if not (order.registry and order.registry.login):
        return body
    return to_json(replace(order, registry=None, repeats=hashlib.sha256(body).hexdigest()))


def _gone(instance: Instance, what: str) -> InstanceGone:
    log.warning("the agent of %s %s", instance.key, what)
    return InstanceGone(f"its agent {what}")
