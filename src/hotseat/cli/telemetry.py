"""The options for logs and traces, which every server process shares."""

import contextlib
import functools
import importlib.util
import logging
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import click

from hotseat.cli.log import FORMATS, LEVELS, logging_to_stderr
from hotseat.cli.options import option
from hotseat.model.errors import InvalidInput

_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
_TRACES_ENDPOINT = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
_PACKAGES = ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Telemetry:
    log_format: str = "text"
    log_level: str = "info"
    access_log: bool = False
    otlp_endpoint: str | None = None

    def __post_init__(self) -> None:
        if self.otlp_endpoint and not re.fullmatch(
            r"https?://[^/\s?#]+[^\s?#]*", self.otlp_endpoint
        ):
            raise InvalidInput("--otlp-endpoint is a URL, such as http://localhost:4318")
        if self.otlp_endpoint and (obstacle := _obstacle()):
            raise InvalidInput(f"--otlp-endpoint cannot be used: {obstacle}")

    def log_variables(self) -> dict[str, str]:
        """Those that are not at their default, for a process that this one starts."""
        return {
            f"HOTSEAT_{name.upper()}": getattr(self, name)
            for name in ("log_format", "log_level")
            if getattr(self, name) != getattr(Telemetry, name)
        }

    def router_variables(self) -> dict[str, str]:
        """Not arguments, which every user of the machine can read."""
        return self.log_variables() | {
            "HOTSEAT_ACCESS_LOG": str(self.access_log),
            "HOTSEAT_OTLP_ENDPOINT": self.otlp_endpoint or "",
        }

    @contextlib.contextmanager
    def running(self, role: str, *, quietly: bool = False) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(logging_to_stderr(self.log_format, self.log_level))
            if self.otlp_endpoint:
                os.environ[_TRACES_ENDPOINT] = f"{self.otlp_endpoint.rstrip('/')}/v1/traces"
            if _traces_are_wanted():
                # These variables may be meant for other programs, so they stop nothing here.
                if not (obstacle := _obstacle()):
                    from hotseat.cli.otlp import exporting

                    stack.enter_context(exporting(role))
                elif not quietly:
                    log.warning("no traces are sent, though OTEL_* names a collector: %s", obstacle)
            yield


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _traces_are_wanted() -> bool:
    exporters = (_variable("OTEL_TRACES_EXPORTER") or "otlp").replace(",", " ").split()
    named = _variable(_ENDPOINT) or _variable(_TRACES_ENDPOINT)
    return bool(named) and "otlp" in exporters and _variable("OTEL_SDK_DISABLED") != "true"


def _obstacle() -> str:
    try:
        installed = all(map(importlib.util.find_spec, _PACKAGES))
    except ImportError:
        installed = False
    if not installed:
        return 'OpenTelemetry is missing; install it with: pip install "hotseat[traces]"'
    for name in ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        if protocol := _variable(name):
            return "" if protocol == "http/protobuf" else f"set {name} to http/protobuf"
    return ""


_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "log_format": option(
        "--log-format",
        type=click.Choice(FORMATS, case_sensitive=False),
        default=Telemetry.log_format,
        help="Lines for people, or one JSON object on each.",
    ),
    "log_level": option(
        "--log-level",
        type=click.Choice(LEVELS, case_sensitive=False),
        default=Telemetry.log_level,
        help="The least that is logged.",
    ),
    "access_log": option("--access-log", is_flag=True, help="Log a line for each request."),
    "otlp_endpoint": option(
        "--otlp-endpoint",
        metavar="URL",
        help=f"Send traces to this collector, over HTTP. Default: {_ENDPOINT}.",
    ),
}


def telemetry_options(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command gets them as one argument, `telemetry`."""
    names = [name for name in _OPTIONS if name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathering(**arguments: Any) -> None:
            telemetry = Telemetry(**{name: arguments.pop(name) for name in names})
            command(telemetry=telemetry, **arguments)

        decorated: Callable[..., None] = gathering
        for name in reversed(names):
            decorated = _OPTIONS[name](decorated)
        return decorated

    return decorate
