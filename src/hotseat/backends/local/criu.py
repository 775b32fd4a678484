"""Finding CRIU on this machine."""

import os
import shutil

from hotseat.model.errors import StartFailed

_VARIABLE = "HOTSEAT_CRIU"


def find_criu() -> str:
    """Raises StartFailed. Whether it works shows only inside an instance."""
    if named := os.environ.get(_VARIABLE):
        found, missing = shutil.which(named), f"{_VARIABLE} is {named}, which cannot be run"
    else:
        # Distributions put it where only root's PATH looks.
        folders = os.pathsep.join((*os.get_exec_path(), "/usr/local/sbin", "/usr/sbin"))
        found, missing = shutil.which("criu", path=folders), "there is no criu on PATH"
    if found is None:
        raise StartFailed(
            "its pool has memorySnapshots, and CRIU is not installed",
            f"{missing}; install CRIU 4.2 or later, or set {_VARIABLE} to its path",
        )
    return os.path.realpath(found)
