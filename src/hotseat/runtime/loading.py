"""Importing the user's application, whichever interface it has."""

import functools
import importlib
import inspect
import sys
import traceback
from importlib import machinery
from typing import Any, cast

from hotseat.runtime.asgi import App
from hotseat.runtime.wsgi import from_wsgi


class NotAnApplication(Exception):
    """The handler names nothing that can be served. The message is fit for a caller's eyes."""


class _SourceLoader(machinery.SourceFileLoader):
    def set_data(self, path: str, data: Any, *, _mode: int = 0) -> None:
        pass


def write_no_bytecode_into(folder: str) -> None:
    """An instance's copy of its code goes with it, and a first request would wait for the write."""

    def finder(path: str) -> Any:
        if not f"{path}/".startswith(f"{folder}/"):
            raise ImportError
        return usual(path)

    usual = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_SourceLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    sys.path_hooks.insert(0, finder)


def load_app(handler: str) -> App:
    """`module:attribute` names an ASGI app, a WSGI app, or a function that returns either."""
    module_name, _, attribute = handler.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise NotAnApplication(
            f'its code has no module "{module_name}"; handler is relative to the code\'s top folder'
        ) from None
    try:
        app: Any = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise NotAnApplication(
            f'its module "{module_name}" has no "{attribute}"; correct handler'
        ) from None
    if not _is_async(app) and _required_arguments(app) == 0:
        app = app()
    asgi = _is_async(app) or _required_arguments(app) == 3
    if not _takes(app, 3 if asgi else 2):
        raise NotAnApplication(f'its handler "{handler}" is neither an ASGI nor a WSGI application')
    return cast(App, app) if asgi else from_wsgi(app)


def print_import_failure(error: BaseException) -> None:
    """The traceback, from the first frame that is the user's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals["__name__"].startswith(("hotseat.", "importlib")):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    if isinstance(error, ModuleNotFoundError):
        print(
            f"The interpreter is {sys.executable}. Install the package there and run "
            '"hotseat restart pool", or give the pool another python or image.',
            file=sys.stderr,
        )


def _takes(app: Any, count: int) -> bool:
    try:
        # A decorator may take other arguments than the function that it wraps.
        inspect.signature(app, follow_wrapped=False).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:
        pass  # Compiled code may have no signature.
    return True


def _is_async(app: object) -> bool:
    return inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(type(app).__call__)


def _required_arguments(app: Any) -> int | None:
    try:
        parameters = inspect.signature(app).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return None
    return sum(p.default is p.empty and p.kind is not p.VAR_KEYWORD for p in parameters)
