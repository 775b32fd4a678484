"""Each alert, on series from the two controllers `a` and `b`."""

import re

import pytest

from harness.prometheus import RULES, check_rules_on, firing_at, spelt
from hotseat.controller.metrics.catalogue import TOPICS
from hotseat.decisions import findings

LABELS = {family.name: family.labels for topic in TOPICS.values() for family in topic}
MINUTES = 25
PLACE = {"namespace": "shop", "function": "cart", "pool": "python"}


def level(name, value, at="ab", **labels):
    """`value` may also be in promtool's notation."""
    name = f"hotseat_{name}"
    wanted = LABELS[name.removesuffix("_count")]
    labels = {label: PLACE[label] for label in wanted if label in PLACE} | labels
    assert set(labels) == set(wanted)
    values = value if isinstance(value, str) else f"{value}+0x{MINUTES}"
    return {spelt(name, labels | {"job": "hotseat", "instance": each}): values for each in at}


def rising(name, per_minute, at="ab", **labels):
    return level(name, f"0+{per_minute}x{MINUTES}", at, **labels)


def reclaims(each, requests, at="ab"):
    counted = rising("function_reclaims_total", each, at, reason="Reaped")
    return counted | rising("function_requests_total", requests, "a")


def claims(won, conflicts=0, waits=0, warm=2):
    return (
        rising("claim_attempts_total", won, result="won")
        | rising("claim_attempts_total", conflicts, result="conflict")
        | rising("claim_wait_seconds_count", waits)
        | level("pool_warm_target", warm)
    )


def refusals(count, requests, cause="refused"):
    counted = rising("function_failures_total", count, cause=cause)
    return counted | rising("function_requests_total", requests)


def ring(members, linked_at_b):
    linked = level("controllers_linked", 2, "a") | level("controllers_linked", linked_at_b, "b")
    return level("controllers", members) | linked


def events(reason, values):
    return level("events_total", values, "a", type="Warning", reason=reason)


BRIEFLY = "0+0x22 1 1 1"
RUNNING = "work_queue_longest_running_seconds"
FIRING = [
    ("ReuseCollapsed", "neither controller has enough alone", reclaims(0.3, 2)),
    ("ClaimConflicts", "a fifth conflict", claims(4, conflicts=1)),
    ("PoolUndersized", "half wait", claims(2, waits=1)),
    ("HibernationStuck", "a seat is unsaved", level("unsaved_seats", 1)),
    ("HibernationHangs", "a save goes on", rising("longest_hibernation_seconds", 60, "a")),
    ("HibernationFailed", "one stays so", level("hibernations", 1, phase="Failed")),
    ("WorkspaceLost", "once", events("WorkspaceLost", BRIEFLY)),
    ("RequestsRefused", "a tenth", refusals(1, 10)),
    ("GroupFailed", "one stays so", level("groups", 1, phase="Failed")),
    ("InformerBehind", "it lags", level("informer_behind_seconds", 11, "a", resource="pods")),
    ("InformerBehind", "it is broken", level("informers_broken", 1, "b", resource="pods")),
    ("WorkQueueStuck", "a run hangs", rising(RUNNING, 60, "a", queue="seat")),
    ("WorkQueueStuck", "runs fail", rising("work_queue_failures_total", 2, "a", queue="pool")),
    ("ControllersUnlinked", "one reaches no other", ring(2, 1)),
    ("NoRouter", "none at either", level("routers", 0)),
]
SILENT = [
    ("ReuseCollapsed", "most requests reuse", reclaims(10, 100)),
    ("ReuseCollapsed", "a rare caller", reclaims(0.4, 0.4, "a")),
    ("ReuseCollapsed", "none is a reclaim", rising("function_requests_total", 100)),
    ("ClaimConflicts", "few of many", claims(100, conflicts=5)),
    ("ClaimConflicts", "few of few", claims(0.4, conflicts=0.4)),
    ("PoolUndersized", "few wait", claims(10, waits=1)),
    ("PoolUndersized", "it keeps nothing warm", claims(2, waits=2, warm=0)),
    ("HibernationStuck", "a short outage", level("unsaved_seats", BRIEFLY)),
    ("HibernationHangs", "each sees the same drain", level("longest_hibernation_seconds", 600)),
    ("HibernationFailed", "many are held", level("hibernations", 9, phase="Hibernated")),
    ("WorkspaceLost", "another warning", events("StartFailed", BRIEFLY)),
    ("RequestsRefused", "one in a hundred", refusals(1, 100)),
    ("RequestsRefused", "the app's own errors", refusals(10, 10, "failed")),
    ("GroupFailed", "it has only just failed", level("groups", BRIEFLY, phase="Failed")),
    ("InformerBehind", "a little", level("informer_behind_seconds", 6, resource="pods")),
    ("WorkQueueStuck", "a long sweep", rising(RUNNING, 60, queue="expiry")),
    ("WorkQueueStuck", "a rare failure", rising("work_queue_failures_total", 0.2, queue="pool")),
    ("ControllersUnlinked", "all are linked", ring(2, 2)),
    ("NoRouter", "all are at one", level("routers", 2, "a") | level("routers", 0, "b")),
]


def each_of(cases):
    named = [pytest.param(f"Hotseat{a}", series, id=f"{a}: {when}") for a, when, series in cases]
    return pytest.mark.parametrize(("alert", "series"), named)


@each_of(FIRING)
def test_an_alert_fires_once_and_alone(tmp_path, alert, series):
    check_rules_on(tmp_path, series, promql_expr_test=[firing_at(MINUTES, [{"alertname": alert}])])


@each_of(SILENT)
def test_an_alert_stays_silent(tmp_path, alert, series):
    check_rules_on(tmp_path, series, promql_expr_test=[firing_at(MINUTES, [])])


def test_every_alert_is_tried_both_ways_and_has_a_cause_and_a_cure():
    alerts = {rule["alert"].removeprefix("Hotseat") for rule in RULES}

    assert {case[0] for case in FIRING} == {case[0] for case in SILENT} == alerts
    assert {tuple(rule["annotations"]) for rule in RULES} == {("summary", "cause", "cure")}


def test_the_reuse_alert_has_the_doctors_figures():
    (expression,) = [rule["expr"] for rule in RULES if rule["alert"] == "HotseatReuseCollapsed"]

    thresholds = [*map(float, re.findall(r">= ([\d.]+)", expression))]
    assert thresholds == [findings.LEAST_RECLAIMS, findings.RECLAIMED_PART]
    assert set(re.findall(r"\[(\d+)m\]", expression)) == {str(findings.WINDOW_SECONDS // 60)}
