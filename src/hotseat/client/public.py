"""The names that `hotseat` itself offers."""

from hotseat.client.asynchronous import (
    AsyncClient,
    AsyncFiles,
    AsyncProcess,
    AsyncSandbox,
    AsyncStream,
)
from hotseat.client.embedding import local
from hotseat.client.errors import (
    ApiError,
    BadRequest,
    BadTenant,
    Conflict,
    Forbidden,
    HeadersTooLarge,
    Held,
    InstanceFailed,
    MethodNotAllowed,
    NoCapacity,
    NotFound,
    PortClosed,
    QueueFull,
    SnapshotCorrupt,
    SnapshotUnavailable,
    StartFailed,
    Timeout,
    Unauthenticated,
    UnknownFunction,
    Unreachable,
)
from hotseat.client.files import Files
from hotseat.client.processes import Process, Stream
from hotseat.client.results import Chunk, Entry, PythonError, PythonResult, Response, Result
from hotseat.client.sandbox import Sandbox
from hotseat.client.sdk import Client
from hotseat.model.errors import HotseatError, InvalidInput

__all__ = [
    "ApiError",
    "AsyncClient",
    "AsyncFiles",
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncStream",
    "BadRequest",
    "BadTenant",
    "Chunk",
    "Client",
    "Conflict",
    "Entry",
    "Files",
    "Forbidden",
    "HeadersTooLarge",
    "Held",
    "HotseatError",
    "InstanceFailed",
    "InvalidInput",
    "MethodNotAllowed",
    "NoCapacity",
    "NotFound",
    "PortClosed",
    "Process",
    "PythonError",
    "PythonResult",
    "QueueFull",
    "Response",
    "Result",
    "Sandbox",
    "SnapshotCorrupt",
    "SnapshotUnavailable",
    "StartFailed",
    "Stream",
    "Timeout",
    "Unauthenticated",
    "UnknownFunction",
    "Unreachable",
    "local",
]
