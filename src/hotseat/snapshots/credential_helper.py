"""Asking one of Docker's credential helpers. No error quotes what it printed."""

import asyncio
import contextlib
import math
import re
import tempfile
import time
from asyncio.subprocess import DEVNULL, PIPE

import msgspec

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted
from hotseat.snapshots.registry_transport import AccessDenied
from hotseat.wire.agent_calls import Login

# What a helper gives may expire, and a registry with tokens challenges once for each seat.
_REMEMBER_SECONDS = 30
_TIMEOUT_SECONDS = 10
_NOT_FOUND = b"credentials not found in native keychain"


class _Answer(msgspec.Struct, rename="pascal"):
    username: str
    secret: str


class CredentialHelper:
    """Runs `docker-credential-NAME` from `PATH`. Making one raises InvalidInput."""

    def __init__(self, name: str, address: str) -> None:
        if not re.fullmatch(r"[-.\w]+", name, re.ASCII):
            raise InvalidInput(
                f"the Docker config names the credential helper {quoted(name)}; "
                'write only what follows "docker-credential-" in the name of its program'
            )
        self._program = f"docker-credential-{name}"
        self._address = address
        self._lock = asyncio.Lock()
        self._login: Login | None = None
        self._asked_at = -math.inf

    async def login(self) -> Login | None:
        """None if the helper has nothing for the registry. Raises AccessDenied."""
        async with self._lock:
            if time.monotonic() - self._asked_at >= _REMEMBER_SECONDS:
                self._login = await self._ask()
                self._asked_at = time.monotonic()
            return self._login

    async def _ask(self) -> Login | None:
        status, output = await self._run()
        if status and output.strip() == _NOT_FOUND:
            return None
        if status:
            raise self._failed(f"exited with status {status}")
        try:
            answer = msgspec.json.decode(output, type=_Answer)
        except ValueError:
            raise self._failed("printed no credentials") from None
        if answer.username == "<token>":
            return Login(identity_token=answer.secret)
        return Login(username=answer.username, password=answer.secret) if answer.secret else None

    async def _run(self) -> tuple[int, bytes]:
        try:
            # A file, because uvloop raises on a write to a program that has already exited.
            with tempfile.TemporaryFile() as question:
                question.write(self._address.encode())
                question.seek(0)
                process = await asyncio.create_subprocess_exec(
                    self._program, "get", stdin=question, stdout=PIPE, stderr=DEVNULL
                )
        except OSError as error:
            raise AccessDenied(
                f"{self._program} cannot be run ({error.strerror}); "
                "put it on PATH, or take it out of the Docker config"
            ) from None
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                output, _ = await process.communicate()
                return await process.wait(), output
        except TimeoutError:
            raise self._failed(f"did not answer within {_TIMEOUT_SECONDS} s") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                # Waiting also waits for its pipes, which a child of its own may keep open.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 1)

    def _failed(self, how: str) -> AccessDenied:
        return AccessDenied(
            f'{self._program} {how}; see what "echo {self._address} | {self._program} get" says'
        )
