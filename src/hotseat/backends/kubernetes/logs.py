"""What pods print. Kubernetes keeps it only for as long as the pod."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable

from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.objects import PODS
from hotseat.backends.kubernetes.pods import Pod, failed_container, why_pending
from hotseat.backends.kubernetes.rate_limit import Urgency
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Instance
from hotseat.model.keys import Key
from hotseat.model.reports import LogLine
from hotseat.reconcile.cache import Cache
from hotseat.reconcile.tasks import Tasks

MAX_FOLLOWED = 200

_TAIL_CHARS = 4096
_TAIL_SECONDS = 3
_MAX_LINE_BYTES = 256 * 1024
_SILENCE_SECONDS = 30
_LOOK_SECONDS = 0.1
_RETRY_SECONDS = 2


class PodLogs:
    def __init__(
        self,
        client: Client,
        instances: Cache[Key, Instance],
        pod_of: Callable[[Instance], Pod | None],
    ) -> None:
        self._client = client
        self._pod_of = pod_of
        self._of_function = instances.index(lambda i: i.seat and i.seat.function)

    async def tail(self, instance: Instance) -> str:
        """Never fails: it only ever adds to the report of another failure."""
        pod = self._pod_of(instance)
        if pod is None:
            return ""
        container, pending = failed_container(pod), why_pending(pod)
        if pending and not container:
            return pending
        query = {"container": container or pod.app_container, "tailLines": "100"}
        try:
            output = await self._client.call(
                "get",
                PODS.at(pod.key, "log"),
                query=query | {"limitBytes": str(4 * _MAX_LINE_BYTES)},
                urgency=Urgency.CALLER,
                seconds=_TAIL_SECONDS,
            )
        except HotseatError as error:
            return f"its output cannot be read: {error}"
        text = output.decode(errors="replace").rstrip()
        if len(text) > _TAIL_CHARS:
            text = text[-_TAIL_CHARS:].partition("\n")[2] or text[-_TAIL_CHARS:]
        # A container that could not be started has printed nothing, and its status says why.
        ends = (c.state.terminated for c in pod.status.container_statuses)
        return text or next((end.message for end in ends if end), "")

    async def read(
        self, function: Key, tenant: str | None, *, follow: bool
    ) -> AsyncIterator[list[LogLine]]:
        if not follow:
            for instance in self._instances(function, tenant):
                async with contextlib.aclosing(self._lines(instance, follow=False)) as reading:
                    async for lines in reading:
                        yield lines
            return
        batches: asyncio.Queue[list[LogLine]] = asyncio.Queue(16)
        followed: dict[str, asyncio.Task[None]] = {}
        tasks = Tasks()

        async def forward(instance: Instance) -> None:
            async with contextlib.aclosing(self._lines(instance, follow=True)) as reading:
                async for lines in reading:
                    await batches.put(lines)

        try:
            while True:
                present = {i.uid: i for i in self._instances(function, tenant)}
                followed = {u: t for u, t in followed.items() if u in present or not t.done()}
                for uid in present.keys() - followed.keys():
                    if len(followed) >= MAX_FOLLOWED:
                        raise HotseatError(
                            f"at most {MAX_FOLLOWED} pods can be followed at once; name a tenant"
                        )
                    followed[uid] = tasks.start(forward(present[uid]))
                batch = []
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_SECONDS):
                        batch = await batches.get()
                yield batch
        finally:
            await tasks.close()

    def _instances(self, function: Key, tenant: str | None) -> list[Instance]:
        found = (
            i for i in self._of_function[function] if i.seat and tenant in (None, i.seat.tenant)
        )
        return sorted(found, key=lambda instance: instance.created_at)

    async def _lines(self, instance: Instance, *, follow: bool) -> AsyncGenerator[list[LogLine]]:
        """A stream that breaks is taken up again after its last line."""
        shown, told = "", None
        while pod := self._pod_of(instance):
            problem = why_pending(pod)
            try:
                if problem is None:
                    async with contextlib.aclosing(self._stream(pod, shown, follow)) as stream:
                        async for shown, texts in stream:  # noqa: B007
                            yield [LogLine(instance=instance.name, text=text) for text in texts]
            except HotseatError as error:
                problem = f"its output cannot be read: {error}"
            if problem and problem != told and self._pod_of(instance):
                told = problem
                yield [LogLine(instance=instance.name, text=f"hotseat: {problem}")]
            if not follow or (failed_container(pod) and not problem):
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def _stream(
        self, pod: Pod, after: str, follow: bool
    ) -> AsyncGenerator[tuple[str, list[str]]]:
        """Lines later than `after`, with the time of the last. The kubelet's times sort as text."""
        query = {"container": pod.app_container, "timestamps": "true"}
        query["follow"] = str(follow).lower()
        if after:
            query["sinceTime"] = after
        silence = None if follow else _SILENCE_SECONDS
        address, latest = PODS.at(pod.key, "log"), after
        async with self._client.stream("get", address, query, silence_seconds=silence) as chunks:
            async for lines in _split(chunks):
                stamped = [line.decode(errors="replace").partition(" ") for line in lines]
                if fresh := [(time, text) for time, _, text in stamped if time > after]:
                    latest = max(latest, fresh[-1][0])
                    yield latest, [text for _, text in fresh]


async def _split(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _MAX_LINE_BYTES:
            lines.append(rest)
            rest = rest[:64].partition(b" ")[0] + b" "  # The next piece keeps the line's time.
        yield lines
    if rest:
        yield [rest]
