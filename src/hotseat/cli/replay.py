"""`hotseat replay`"""

import contextlib
import json
from pathlib import Path

import click
import yaml

from hotseat.cli import options
from hotseat.cli.options import option
from hotseat.cli.progress import ProgressLine
from hotseat.decisions.idling import COLD_START_SECONDS
from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted, visible
from hotseat.model.values import Duration
from hotseat.replay import charts, report
from hotseat.replay.columns import ROLES
from hotseat.replay.comparing import cheapest, compare
from hotseat.replay.dialect import UNIT_SECONDS, Dialect
from hotseat.replay.lines import Lines
from hotseat.replay.policy import Policy
from hotseat.replay.reading import MAX_CALLS, read_trace

_POLICIES = "30s, 90s, 5m, 10m, 30m, 1h, auto"
_MARKS = {"point": ".", "comma": ",", None: None}
_UNIT = click.Choice(list(UNIT_SECONDS), case_sensitive=False)


def _policies(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[Policy]:
    words = [word for word in (",".join(values) or _POLICIES).split(",") if word.strip()]
    try:
        return list(dict.fromkeys(map(Policy.of, words or [""])))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _columns(
    context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    for value, (role, _, name) in zip(values, pairs, strict=True):
        if role not in ROLES or not name:
            raise click.BadParameter(f"{quoted(value)} is not ROLE=NAME; roles: {', '.join(ROLES)}")
    return {role: name for role, _, name in pairs}


def _chart(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() != ".svg":
        raise click.BadParameter("the chart is SVG; end its name with .svg")
    if path is not None and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {quoted(str(path.parent))}")
    return path


@click.command()
@click.argument("path", metavar="TRACE", type=click.Path(allow_dash=True, readable=False))
@option(
    "--policy",
    "policies",
    multiple=True,
    metavar="TIMEOUT",
    callback=_policies,
    help=f"An idleTimeout to replay; may be repeated. Default: {_POLICIES}.",
)
@options.duration("--start-time", default="1s", help="How long a claim, or a refill, takes.")
@options.duration(
    "--cold-start-price",
    default=str(Duration(COLD_START_SECONDS)),
    help="The idle time that is as bad as one cold start. Only the advice follows it.",
)
@option(
    "--seed",
    type=click.IntRange(0, 2**63),
    metavar="NUMBER",
    default=0,
    help="Places calls within their minute, delays reports, and picks any sample.",
)
@options.output
@option(
    "--chart",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.svg",
    callback=_chart,
    help="Also draw the chart into this file.",
)
@option(
    "--max-calls",
    type=click.IntRange(100),
    metavar="NUMBER",
    default=MAX_CALLS,
    help="Of a larger trace, a sample of the seats is replayed.",
)
@options.duration("--call-duration", default="0s", help="For calls of which the trace gives none.")
@option(
    "--column",
    "columns",
    type=options.Lines(),
    multiple=True,
    metavar="ROLE=NAME",
    callback=_columns,
    help=f"The column to read as one of: {', '.join(ROLES)}; may be repeated. "
    "In nested JSON, a path such as request.host.",
)
@option("--time-unit", type=_UNIT, help="Of times that are bare numbers.")
@option("--duration-unit", type=_UNIT, help="Of durations that are bare numbers.")
@option(
    "--date-order",
    type=click.Choice(["dmy", "mdy"], case_sensitive=False),
    help="How to read 01/02/2025.",
)
@option(
    "--decimal-mark",
    type=click.Choice(["point", "comma"], case_sensitive=False),
    help="How to read 1,234.",
)
def replay(
    path: str,
    policies: list[Policy],
    start_time: Duration,
    cold_start_price: Duration,
    seed: int,
    output: str,
    chart: Path | None,
    max_calls: int,
    call_duration: Duration,
    columns: dict[str, str],
    time_unit: str | None,
    duration_unit: str | None,
    date_order: str | None,
    decimal_mark: str | None,
) -> None:
    """Compare idle timeouts on a trace of calls, and recommend settings.

    TRACE is a CSV or JSON Lines log of time, function, tenant and duration, or a file in the
    format of the Azure Functions trace. It may be gzipped, or - for standard input.

    \b
    hotseat replay calls.csv
    hotseat replay calls.jsonl.gz --policy 10m --policy auto -o json
    """
    mark = _MARKS[decimal_mark]
    dialect = Dialect(columns, time_unit, duration_unit, date_order, mark, call_duration.seconds)
    name = "<stdin>" if path == "-" else visible(path)
    with contextlib.closing(ProgressLine()) as progress:
        try:
            with click.open_file(path, "rb") as file:
                trace = read_trace(Lines(file, name), dialect, seed, max_calls, progress.show)
        except OSError as error:
            raise InvalidInput(f"{name}: {error.strerror or error}") from None
        results = compare(trace, policies, start_time.seconds, seed, progress.show)
    best = cheapest(results, cold_start_price.seconds)
    whole = report.Report(trace, results, best, seed, start_time, cold_start_price)
    for note in whole.notes:
        click.echo(f"{name}: {note}", err=True)
    click.echo(_rendered(whole, output))
    if chart is not None:
        chart.write_text(charts.as_svg(results, report.summary(whole)), encoding="utf-8")


def _rendered(whole: report.Report, output: str) -> str:
    if output == "json":
        return json.dumps(report.as_data(whole), indent=2)
    if output == "yaml":
        return yaml.safe_dump(report.as_data(whole), sort_keys=False).rstrip()
    chart = ["", *charts.as_text(whole.results)] if len(whole.results) > 1 else []
    lines = [report.summary(whole), *report.tables(whole), *chart, "", *report.settings(whole)]
    return "\n".join(lines)
