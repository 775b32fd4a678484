"""Moves a workspace between a folder and a snapshot's layers; see docs/snapshot-format.md."""

from hotseat.snapshots.workspace.exporting import export_tar
from hotseat.snapshots.workspace.limits import WorkspaceError, WorkspaceTooLarge
from hotseat.snapshots.workspace.restoring import restore
from hotseat.snapshots.workspace.saving import Saved, save
from hotseat.snapshots.workspace.worker import Progress

__all__ = [
    "Progress",
    "Saved",
    "WorkspaceError",
    "WorkspaceTooLarge",
    "export_tar",
    "restore",
    "save",
]
