"""Starting quickly."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """For imports. What they make stays for good, so searching it for garbage, then and again at
    the exit, would only add a fifth to a short command's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
