"""The errors that Hotseat itself answers requests with."""

import enum
import json
from http import HTTPStatus

CONTENT_TYPE = "application/problem+json"
ERROR_HEADER = "X-Hotseat-Error"


class ErrorCode(enum.StrEnum):
    BAD_REQUEST = "bad-request"
    BAD_TENANT = "bad-tenant"
    UNAUTHENTICATED = "unauthenticated"
    FORBIDDEN = "forbidden"
    UNKNOWN_FUNCTION = "unknown-function"
    NOT_FOUND = "not-found"
    METHOD_NOT_ALLOWED = "method-not-allowed"
    CONFLICT = "conflict"
    QUEUE_FULL = "queue-full"
    HEADERS_TOO_LARGE = "headers-too-large"
    INTERNAL = "internal"
    START_FAILED = "start-failed"
    INSTANCE_FAILED = "instance-failed"
    NO_CAPACITY = "no-capacity"
    HELD = "held"
    SNAPSHOT_UNAVAILABLE = "snapshot-unavailable"
    SNAPSHOT_CORRUPT = "snapshot-corrupt"
    TIMEOUT = "timeout"


_STATUS = {
    ErrorCode.BAD_REQUEST: 400,
    ErrorCode.BAD_TENANT: 400,
    ErrorCode.UNAUTHENTICATED: 401,
    ErrorCode.FORBIDDEN: 403,
    ErrorCode.UNKNOWN_FUNCTION: 404,
    ErrorCode.NOT_FOUND: 404,
    ErrorCode.METHOD_NOT_ALLOWED: 405,
    ErrorCode.CONFLICT: 409,
    ErrorCode.QUEUE_FULL: 429,
    ErrorCode.HEADERS_TOO_LARGE: 431,
    ErrorCode.INTERNAL: 500,
    ErrorCode.START_FAILED: 502,
    ErrorCode.INSTANCE_FAILED: 502,
    ErrorCode.NO_CAPACITY: 503,
    ErrorCode.HELD: 503,
    ErrorCode.SNAPSHOT_UNAVAILABLE: 503,
    ErrorCode.SNAPSHOT_CORRUPT: 500,
    ErrorCode.TIMEOUT: 504,
}


class Problem(Exception):
    """An answer in the form of RFC 9457. `detail` names the cause and the cure."""

    def __init__(
        self,
        code: ErrorCode,
        detail: str,
        *,
        status: int | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.status = status or _STATUS[code]
        self.headers = {"Content-Type": CONTENT_TYPE, ERROR_HEADER: code.value, **(headers or {})}
        if self.status in (429, 503):
            self.headers.setdefault("Retry-After", "1")

    def body(self) -> bytes:
        document = {
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
        }
        return json.dumps(document).encode() + b"\n"
