"""Options that several commands share. Each has a variable, named after it."""

import ipaddress
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from hotseat.model.keys import parse_tenant
from hotseat.model.values import Duration

F = TypeVar("F", bound=Callable[..., Any])


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    long_name = next(name for name in names if name.startswith("--"))
    variable = "HOTSEAT_" + long_name[2:].upper().replace("-", "_")
    settings.setdefault("show_default", True)
    return click.option(*names, envvar=variable, **settings)


def _networks(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        words = " ".join(values).replace(",", " ").split()
        return [ipaddress.ip_network(word, strict=False) for word in words]
    except ValueError as error:
        raise click.BadParameter(f"{error}; write it like 10.0.0.0/8") from None


def read_tenant(text: str) -> str:
    return parse_tenant(os.fsencode(text))


def duration(*names: str, default: str, help: str) -> Callable[[F], F]:
    return option(*names, type=Duration, metavar="DURATION", default=default, help=help)


def deliberate(*names: str, help: str) -> Callable[[F], F]:
    """A flag that costs data. Its variable is refused, so that a forgotten one costs none."""

    def typed_only(context: click.Context, parameter: click.Parameter, value: bool) -> bool:
        if value and not was_typed(str(parameter.name)):
            raise click.UsageError(
                f"{parameter.envvar} is set, but {names[0]} counts only on the command line; "
                "give it there, or unset the variable"
            )
        return value

    help += " The variable alone is refused."
    return option(*names, is_flag=True, callback=typed_only, help=help)


PORT = click.IntRange(0, 65535)

state_dir = option(
    "--state-dir", type=click.Path(path_type=Path), default=".hotseat", help="The state folder."
)
namespace = option("-n", "--namespace", help="The namespace; also as NAME.NAMESPACE.")
tenant = option("-t", "--tenant", type=read_tenant, metavar="TENANT", help="The tenant.")
output = option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml"], case_sensitive=False),
    default="table",
    help="The form of the answer.",
)
router = option(
    "--router", metavar="URL", help="The router. Default: the one that the server names."
)
host = option("--host", default="127.0.0.1", help="The address to listen on.")
port = option(
    "--port",
    type=PORT,
    metavar="PORT",
    default=8080,
    help="The port for callers; 0 picks a free one.",
)
trusted_proxies = option(
    "--trusted-proxies",
    multiple=True,
    metavar="CIDR",
    callback=_networks,
    help="Callers whose X-Forwarded-* headers are believed.",
)
shutdown_timeout: Callable[[Any], Any] = duration(
    "--shutdown-timeout", default="60s", help="How long open requests may delay stopping."
)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
registry_ca = option("--registry-ca", type=FILE, help="Its certificate authority, in PEM.")
adopt_store = option(
    "--adopt-store",
    metavar="MARKER",
    help="Keep snapshots in this store, in place of the one that had this marker.",
)
hibernation_concurrency = option(
    "--hibernation-concurrency",
    type=click.IntRange(min=1),
    metavar="N",
    default=4,
    help="Hibernations that are reconciled at once. A transfer takes none of these.",
)
group_concurrency = option(
    "--group-concurrency",
    type=click.IntRange(min=1),
    metavar="N",
    default=4,
    help="Groups that are reconciled at once. A slow call or start takes none of these.",
)


def was_typed(name: str) -> bool:
    """Whether this option is on the command line, not merely in the environment."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


class Lines(click.types.StringParamType):
    """A repeatable option whose values have spaces: its variable holds one on each line."""

    envvar_list_splitter = "\n"


class Kind(click.Choice[str]):
    """A kind of thing, in the singular or the plural and in any case. Gives the plural."""

    def __init__(self, *plurals: str) -> None:
        super().__init__(plurals)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        plural = str(value).lower().removesuffix("s") + "s"
        plural = "functions" if plural == "fns" else plural
        return super().convert(plural if plural in self.choices else value, param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "KIND" if param.required else "[KIND]"
