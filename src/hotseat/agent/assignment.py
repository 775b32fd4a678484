"""Turning a claimed instance into its seat's server."""

import contextlib
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Protocol
from urllib.parse import unquote, urlsplit

from hotseat.agent import fission
from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.model.functions import Code, Program
from hotseat.model.instances import Instance
from hotseat.model.pools import SANDBOX_MODULE, Runtime
from hotseat.snapshots.keeping import require_untouched
from hotseat.wire import assigning
from hotseat.wire.control import Answer, Assignment, InstanceFolder

if TYPE_CHECKING:  # A pod's agent starts without it.
    from hotseat.agent.code_store import CodeStore

DEFAULT_HANDLER = "main:app"


Ask = Callable[[InstanceFolder, Assignment], Awaitable[Answer | None]]


class CodeSource(Protocol):
    async def place(self, code: Code, target: str) -> None:
        """Fill an empty folder with the code. Raises HotseatError or OSError."""


class Agent:
    """The agent of all instances on one machine. It is on no request's path."""

    def __init__(self, code: "CodeStore", folder_of: Callable[[Instance], InstanceFolder]) -> None:
        self._code = code
        self._folder_of = folder_of

    async def prepare(self, code: Code, namespace: str) -> None:
        await self._code.prepare(code)

    async def sweep(self, in_use: Iterable[Code]) -> None:
        await self._code.sweep(in_use)

    async def assign(self, instance: Instance, program: Program, env: dict[str, str]) -> None:
        await assign(instance, program, env, self._folder_of(instance), self._code, assigning.ask)


async def assign(
    instance: Instance,
    program: Program,
    env: dict[str, str],
    folder: InstanceFolder,
    source: CodeSource,
    ask: Ask,
) -> None:
    """Return once the instance serves this program. Raises StartFailed."""
    if instance.runtime.starts_warm and not instance.epoch:
        require_untouched(folder)  # For a stateful one, the restore has seen to it.
    if instance.runtime is Runtime.FISSION:
        await fission.place(program, env, folder, source.place)
        userfunc = "/userfunc" if instance.agent_port or folder.jailed else folder.code
        await fission.specialize(instance, program, userfunc)
        if instance.epoch:  # Only now, because some servers leave a note beside the code.
            os.close(os.open(folder.code_placed, os.O_CREAT | os.O_EXCL))
        return
    if program.code is not None:
        await _place(program.code, folder, source, stateful=instance.epoch > 0)
    if instance.runtime.starts_warm:
        return
    try:
        answer = await ask(folder, _assignment(instance, program, env, folder))
    except OSError:
        raise InstanceGone("its instance had gone") from None
    if answer and answer["error"]:
        raise StartFailed(answer["error"])
    if instance.runtime is Runtime.EXEC:
        await assigning.until_ready(instance.host, instance.port, instance.readiness_path)
    elif answer is None:
        raise StartFailed("its process ended while loading the code")


def download_name(code: Code) -> str | None:
    """The name that a download has if it is a single file; None for all other code."""
    return unquote(urlsplit(code.url).path.rpartition("/")[2]) if code.url else None


async def _place(code: Code, folder: InstanceFolder, source: CodeSource, *, stateful: bool) -> None:
    try:
        await source.place(code, folder.code)
        for name in os.listdir(folder.code):
            if name != "__pycache__":
                # A saved file of the tenant's own wins.
                with contextlib.suppress(FileExistsError):
                    os.symlink(f"../code/{name}", os.path.join(folder.workspace, name))
        if stateful:
            os.close(os.open(folder.code_placed, os.O_CREAT | os.O_EXCL))
    except (HotseatError, OSError) as error:
        raise StartFailed("its code cannot be put in place", str(error)) from None


def _assignment(
    instance: Instance, program: Program, env: dict[str, str], folder: InstanceFolder
) -> Assignment:
    assert instance.claim is not None
    seat, sandbox = instance.claim.seat, instance.runtime is Runtime.SANDBOX
    extra_paths = program.code.python_path if program.code else ()
    return Assignment(
        secret=instance.claim.secret,
        env={
            **env,
            "PORT": str(instance.port),
            "HOTSEAT_CODE": folder.code,
            "HOTSEAT_WORKSPACE": folder.workspace,
            "HOTSEAT_TENANT": seat.tenant,
            "HOTSEAT_FUNCTION": seat.function.name,
        },
        handler=f"{SANDBOX_MODULE}:app" if sandbox else program.handler or DEFAULT_HANDLER,
        python_path=[os.path.normpath(os.path.join(folder.code, p)) for p in (".", *extra_paths)],
        command=list(program.command),
        stateful=instance.epoch > 0,
    )
