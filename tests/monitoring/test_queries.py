"""What the rules, the dashboard and the docs say is about metrics that exist."""

import json
import re
import runpy
from pathlib import Path

import pytest
import yaml

from harness.prometheus import ALERTS, MONITORING, RULES, promtool
from hotseat.controller.metrics.catalogue import TOPICS
from hotseat.controller.metrics.exposition import Kind

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/monitoring.md").read_text()
DASHBOARD = json.loads((MONITORING / "grafana.json").read_text())
FAMILIES = {family.name: family for topic in TOPICS.values() for family in topic}
SERIES = {
    name + suffix: family
    for name, family in FAMILIES.items()
    for suffix in (("_bucket", "_sum", "_count") if family.kind is Kind.HISTOGRAM else ("",))
}
NAME = r"\bhotseat_\w+"


def queries():
    """Each with the labels that are read from its result."""
    for rule in RULES:
        yield rule["expr"], re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", ()):
            yield target["expr"], re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        yield f"max by ({label}) ({series})", []
    for block in re.findall(r"```promql\n(.*?)```", PAGE, re.DOTALL):
        for query in block.split("\n\n"):
            yield query, []


def test_promtool_accepts_the_rules():
    promtool("check", "rules", "--lint=all", "--lint-fatal", ALERTS)


def test_every_query_parses(tmp_path):
    rules = [
        {"record": f"query_{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, (query, _) in enumerate(queries())
    ]
    path = tmp_path / "rules.yaml"
    path.write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]}))

    promtool("check", "rules", path)


def test_every_query_names_only_labels_that_its_metrics_have():
    for query, shown in queries():
        operands = re.findall(rf"(.*?)({NAME})(?:{{(.*?)}})?", query, re.DOTALL)
        assert operands, query
        for before, name, matchers in operands:
            grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \((.*?)\)", before)))
            assert set(shown) <= set(grouped), query
            labels = {*SERIES[name].labels, "job", "instance", *["le"] * name.endswith("_bucket")}
            assert {*grouped, *re.findall(r"(\w+)[=!]", matchers)} <= labels, query


def test_no_query_adds_up_a_shared_gauge_or_reads_a_counter_bare():
    for query, _ in queries():
        for found in re.finditer(NAME, query):
            kind, before = SERIES[found[0]].kind, query[: found.start()]
            if kind is Kind.SHARED:
                assert re.search(r"\b(max|min)( by \([^()]*\))? \($", before), query
            elif kind is not Kind.GAUGE:
                assert before.endswith(("rate(", "increase(", "max by (function) (")), query


@pytest.mark.parametrize("path", [ALERTS, *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_prose_names_only_metrics_that_exist(path):
    assert set(re.findall(NAME, path.read_text())) <= {*SERIES, *FAMILIES}


def test_the_page_lists_every_alert():
    assert re.findall(r"^\| `(Hotseat\w+)`", PAGE, re.MULTILINE) == [r["alert"] for r in RULES]


def test_the_dashboard_is_what_its_script_writes():
    script = runpy.run_path(str(ROOT / "deploy/grafana.py"))

    assert script["DASHBOARD"].read_text() == script["text"](), "run python deploy/grafana.py"
