"""The SDK's errors: one class for each code that Hotseat answers with."""

import http.client
import json
from typing import ClassVar

from hotseat.client.admin import Refused
from hotseat.model import errors
from hotseat.model.errors import HotseatError, InvalidInput

_MAX_PROBLEM_BYTES = 1024 * 1024


class Unreachable(HotseatError):
    """No whole answer came. What was asked for may have been done."""


class ApiError(HotseatError):
    """Hotseat refused. `retry_after` is in seconds, if trying again may help."""

    code: str = ""
    status: int | None = None
    retry_after: float | None = None
    _by_code: ClassVar[dict[str, type["ApiError"]]] = {}

    def __init_subclass__(cls, code: str = "") -> None:
        if code:
            cls.code = code
            cls._by_code[code] = cls

    @classmethod
    def of(cls, code: str, detail: str) -> "ApiError":
        error = cls._by_code.get(code, ApiError)(detail)
        error.code = code
        return error


def refusal(response: http.client.HTTPResponse) -> HotseatError:
    try:
        problem = json.loads(response.read(_MAX_PROBLEM_BYTES))
        error = ApiError.of(str(problem["code"]), str(problem["detail"]))
    except (ValueError, KeyError, TypeError):
        return HotseatError(
            f"the answer, {response.status} {response.reason}, is not Hotseat's; check the URL, "
            'and that a sandbox\'s pool has "runtime: sandbox"'
        )
    wait = response.getheader("Retry-After", "")
    error.status, error.retry_after = response.status, float(wait) if wait.isdigit() else None
    return error


class BadRequest(ApiError, InvalidInput, code="bad-request"):
    """The request is malformed, or past a limit."""


class BadTenant(ApiError, InvalidInput, code="bad-tenant"):
    """The tenant is missing, or the function does not allow it."""


class Unauthenticated(ApiError, code="unauthenticated"):
    """The token is missing, wrong or expired."""


class Forbidden(ApiError, code="forbidden"):
    """The token is for something else, or a file's permissions forbid it."""


class NotFound(ApiError, errors.NotFound, code="not-found"):
    """There is no such resource, seat, file or process."""


class UnknownFunction(NotFound, code="unknown-function"):
    """The router has no such function."""


class MethodNotAllowed(ApiError, code="method-not-allowed"):
    """The route takes other methods."""


class Conflict(ApiError, Refused, code="conflict"):
    """Something is in the way, such as a fork's target."""


class QueueFull(ApiError, code="queue-full"):
    """Too many requests wait for this seat."""


class HeadersTooLarge(ApiError, code="headers-too-large"):
    """The request's head is over 64 KiB."""


class StartFailed(ApiError, code="start-failed"):
    """The seat's instance did not start."""


class InstanceFailed(ApiError, code="instance-failed"):
    """The instance closed the connection without an answer."""


class PortClosed(ApiError, code="port-closed"):
    """Nothing in the sandbox answers on that port."""


class NoCapacity(ApiError, code="no-capacity"):
    """There is no instance, slot or space to be had."""


class Held(ApiError, code="held"):
    """A Hibernation or a suspended group keeps the seat asleep."""


class SnapshotUnavailable(ApiError, code="snapshot-unavailable"):
    """The snapshot store cannot be used."""


class SnapshotCorrupt(ApiError, code="snapshot-corrupt"):
    """The snapshot is damaged."""


class Timeout(ApiError, code="timeout"):
    """The response did not begin within the function's `timeout`."""
