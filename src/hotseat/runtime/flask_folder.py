"""Puts Flask's instance folder in the workspace.

Flask keeps an app's data there, `sqlite:///app.db` included, and by default puts it beside the
code, where nothing is saved. An app that passes its own `instance_path` is left alone.
"""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def move_to_workspace() -> None:
    """Imports nothing: Flask is changed if and when the app imports it."""
    if flask := sys.modules.get("flask"):
        _change(flask)
    else:
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "flask":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _change(module)

            spec.loader.exec_module = execute_and_change  # type: ignore[method-assign]
        return spec


def _change(flask: ModuleType) -> None:
    if hasattr(flask, "Flask"):
        folder = os.path.join(os.environ["HOTSEAT_WORKSPACE"], "instance")
        flask.Flask.auto_find_instance_path = lambda app: folder
