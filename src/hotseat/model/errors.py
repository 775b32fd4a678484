"""Failures that a person can act on. They are shown as their message, without a traceback."""

from hotseat.reconcile.errors import Foreseen


class HotseatError(Foreseen):
    """Something could not be done. The message names the cause and any cure."""


class InvalidInput(HotseatError):
    """A file, option or request is wrong. The message has one line for each mistake."""


class NotFound(HotseatError):
    """The named thing does not exist."""


class BackendError(HotseatError):
    """A call to the backend's server failed. It is `transient` if it may work later as it is."""

    @property
    def transient(self) -> bool:
        return True


def is_transient(error: Exception) -> bool:
    return isinstance(error, BackendError) and error.transient


class StartFailed(HotseatError):
    """An instance could not be made to serve.

    `summary` is safe to show to a function's callers. `detail` is for its operator alone: it may
    hold a traceback, paths and whatever the user's code printed.
    """

    def __init__(self, summary: str, detail: str = "") -> None:
        super().__init__(f"{summary}\n{detail}".rstrip())
        self.summary = summary
        self.detail = detail


class NoCapacity(StartFailed):
    """The backend has no room for another instance, as when a quota is used up."""


class InstanceGone(StartFailed):
    """A warm instance had died, or would not be assigned. Nothing is wrong with the function."""
