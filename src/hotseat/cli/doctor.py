"""`hotseat doctor`"""

import asyncio
import shutil
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from hotseat.cli import options, registry_options
from hotseat.cli.connecting import Server, with_server
from hotseat.cli.options import option
from hotseat.cli.showing import dump
from hotseat.client.admin import Forbidden
from hotseat.doctor.rounds import CHECK_SECONDS, cause_and_cure, failed, passed, warning
from hotseat.model.checks import Check, Outcome
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.keys import Key
from hotseat.model.overview import Finding, Severity
from hotseat.model.pools import Pool
from hotseat.model.text import visible
from hotseat.model.values import from_plain, to_plain

_ANSWER_SECONDS = 15
_MAX_FINDINGS = 1000
_LEAST_TEXT_WIDTH = 40
_OF_A_CLUSTER = ("system_namespace", "account", "namespaces")
_COLOURS = {"Passed": "green", "Warning": "yellow", "Failed": "red", "Problem": "red"}


@click.command()
@click.argument("paths", metavar="[FILE|DIR]...", nargs=-1, type=click.Path(path_type=Path))
@options.output
@option("--registry", metavar="URL", help='The registry that "up" would be given.')
@registry_options.config
@options.registry_ca
@option("--kubeconfig", type=options.FILE, help="Check this cluster, without a controller.")
@option("--system-namespace", default="hotseat-system", help="There: the release's namespace.")
@option("--account", default="hotseat-controller", help="There: the controllers' service account.")
@option("--namespaces", metavar="A,B", help="There: the namespaces to serve. Default: all.")
@with_server
def doctor(
    server: Server,
    paths: tuple[Path, ...],
    output: str,
    registry: str | None,
    registry_config: Path | None,
    registry_ca: Path | None,
    kubeconfig: Path | None,
    system_namespace: str,
    account: str,
    namespaces: str | None,
) -> None:
    """Check the machine or the cluster and the running system, and name each cure.

    A running server is asked what it can do itself. Without one, or with files or --registry, this
    machine is checked as "up" would find it. The exit status is 1 if something fails.
    """
    registry_options.check(registry, registry_config, registry_ca)
    here, outside = bool(paths) or options.was_typed("registry"), options.was_typed("kubeconfig")
    if here + outside + options.was_typed("api") > 1:
        raise click.UsageError("give one of: --api, --kubeconfig, or files and --registry")
    if not kubeconfig and any(map(options.was_typed, _OF_A_CLUSTER)):
        raise click.UsageError("--system-namespace, --account and --namespaces need --kubeconfig")
    findings: list[Finding] = []
    if not (here or outside) and (server.api or _is_running(server)):
        checks, findings = _ask(server)
    elif kubeconfig and not here:
        checks = _check_cluster(kubeconfig, Key(system_namespace, account), namespaces or "")
    else:
        checks = _check_machine(server.folder.root, paths, registry, registry_config, registry_ca)
    failures = sum(check.outcome is Outcome.FAILED for check in checks)
    failures += sum(finding.severity is Severity.PROBLEM for finding in findings)
    if output == "table":
        click.echo("\n".join(_table(checks, findings, failures)))
    else:
        dump(to_plain({"ok": not failures, "checks": checks, "findings": findings}), output)
    sys.exit(1 if failures else 0)


def _is_running(server: Server) -> bool:
    try:
        return server.folder.running() is not None
    except OSError:
        return False  # The check of the state folder says why.


def _ask(server: Server) -> tuple[list[Check], list[Finding]]:
    try:
        admin = server.admin
        version = admin.json("GET", "server", timeout=_ANSWER_SECONDS)["version"]
        query = {"limit": str(_MAX_FINDINGS)}
        found = admin.json("GET", "findings", query, timeout=_ANSWER_SECONDS)["items"]
    except InvalidInput:
        raise
    except (HotseatError, OSError) as error:
        return [failed("server", *cause_and_cure(error, "check HOTSEAT_API and HOTSEAT_TOKEN"))], []
    checks = [passed("server", f"Hotseat {version} answers at {admin.url}")]
    try:
        answer = admin.json("POST", "checks", timeout=CHECK_SECONDS + _ANSWER_SECONDS)
        checks += from_plain(answer["items"], list[Check])
    except Forbidden as error:
        cause, cure = cause_and_cure(error, "use the admin token")
        checks.append(warning("checks", f"they were not run: {cause}", cure))
    except HotseatError as error:
        cause, cure = cause_and_cure(error, "see the server's log")
        checks.append(failed("checks", f"they were not run: {cause}", cure))
    return checks, from_plain(found, list[Finding])


def _check_machine(
    state: Path, paths: tuple[Path, ...], registry: str | None, config: Path | None, ca: Path | None
) -> list[Check]:
    from hotseat.cli import machine
    from hotseat.cli.watching import Project, default_manifest
    from hotseat.doctor.machine import check_machine

    site = registry_options.read(registry, config, ca) if registry else None
    project, checks = Project(paths or default_manifest(), state), []
    try:
        project.read()
    except InvalidInput as error:
        checks.append(failed("manifests", str(error), "correct them; until then no pool counts"))
    if project.declared:
        checks.append(passed("manifests", f"resources declared: {len(project.declared)}"))
    pools = [each.resource for each in project.declared if isinstance(each.resource, Pool)]
    machine.raise_open_file_limit()
    return [*checks, *asyncio.run(check_machine(state, pools, site))]


def _check_cluster(kubeconfig: Path, account: Key, namespaces: str) -> list[Check]:
    from hotseat.doctor.cluster import check_from_outside
    from hotseat.doctor.rights import Remit

    remit = Remit(account.namespace, namespaces.replace(",", " ").split(), account=account)
    return asyncio.run(check_from_outside(kubeconfig, remit))


def _table(checks: list[Check], findings: list[Finding], failures: int) -> Iterator[str]:
    rows = [(c.name, c.outcome.value, c.summary, c.cure) for c in checks]
    rows += [(f.code, f.severity.value, f"{f.summary}\n{f.cause}", f.cure) for f in findings]
    name_width = max(len(visible(row[0])) for row in rows)
    margin = " " * (name_width + 11)
    yield f"{'CHECK':{name_width}}  RESULT   DETAIL"
    for name, result, detail, cure in rows:
        first, *rest = _lines(f"{detail.strip()}\ncure: {cure}" if cure else detail, len(margin))
        coloured = click.style(f"{result:7}", fg=_COLOURS.get(result), dim=result not in _COLOURS)
        yield f"{visible(name):{name_width}}  {coloured}  {first}"
        yield from (margin + line for line in rest)
    warnings = sum(row[1] == "Warning" for row in rows)
    yield f"\nFailures: {failures}. Warnings: {warnings}."


def _lines(text: str, margin: int) -> list[str]:
    """Wrapped only for a terminal, so that a search through a file finds a whole sentence."""
    lines = [visible(line) for line in text.split("\n")]
    if not sys.stdout.isatty():
        return lines
    width = max(shutil.get_terminal_size().columns - margin, _LEAST_TEXT_WIDTH)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return [piece for line in lines for piece in wrapper.wrap(line) or [""]]
