"""Scraping a controller, and Prometheus's own `promtool`."""

import os
import subprocess
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from harness.debian import debian_program
from harness.server import send

MONITORING = Path(__file__).parents[2] / "deploy/chart/monitoring"
ALERTS = MONITORING / "alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


class Scrape:
    """Of anything with an `api_port`. Call it for the sum of the series that have these labels."""

    def __init__(self, server):
        answer = send(server.api_port, "GET", "/metrics", {})
        assert answer.status == 200, answer
        self.text = answer.body.decode()
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]

    def find(self, name=None, **labels):
        matching = (s for s in self.samples if labels.items() <= s.labels.items())
        return [sample for sample in matching if name in (None, sample.name)]

    def __call__(self, name, **labels):
        return sum(sample.value for sample in self.find(name, **labels))


def promtool(*arguments, stdin=""):
    program = debian_program("promtool", package="prometheus")
    done = subprocess.run(
        [program.path, *arguments],
        env=os.environ | program.env,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def spelt(name, labels):
    return name + "{" + ",".join(f'{label}="{value}"' for label, value in labels.items()) + "}"


def check_rules_on(folder, series, **expectations):
    """`series` gives each one's values, a minute apart, in promtool's notation."""
    given = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": given, **expectations}
    path = folder / "test.yaml"
    path.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [test]}))
    promtool("test", "rules", path)


def firing_at(minute, alerts, by="alertname"):
    """An expectation for `promql_expr_test`: exactly these fire, each given by its labels."""
    return {
        "expr": f'count by ({by}) (ALERTS{{alertstate="firing"}})',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": spelt("", labels), "value": 1} for labels in alerts],
    }
