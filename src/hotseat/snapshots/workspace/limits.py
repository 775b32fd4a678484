"""How large a workspace may be, and the failures that are the folder's and not the store's."""

from hotseat.model.errors import HotseatError

MAX_FILES = 1_000_000
MAX_LEVELS = 10_000


class WorkspaceError(HotseatError):
    """The workspace or the scratch folder cannot be read or written."""


class WorkspaceTooLarge(WorkspaceError):
    """The message names the limit."""


class WorkspaceChanged(WorkspaceError):
    """Something wrote to a workspace that should have been still. Another try may succeed."""

    def __init__(self) -> None:
        super().__init__("the workspace changed while it was in use; stop what writes to it")


def check_bytes(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise WorkspaceTooLarge(
            f"the workspace passes the limit of {_amount(max_bytes)}; "
            "delete files, or raise snapshots.maxSize"
        )


def check_files(files: int) -> None:
    if files > MAX_FILES:
        raise WorkspaceTooLarge(
            f"the workspace passes the limit of {MAX_FILES:,} files; delete some"
        )


def check_levels(levels: int) -> None:
    if levels > MAX_LEVELS:
        raise WorkspaceTooLarge(
            f"the workspace passes the limit of {MAX_LEVELS:,} levels of folders; delete some"
        )


def _amount(size_bytes: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size_bytes and not size_bytes % (1 << shift):
            return f"{size_bytes >> shift} {unit}"
    return f"{size_bytes:,} bytes"
