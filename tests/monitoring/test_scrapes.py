"""The metrics of a real `hotseat up` move when the real thing happens."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import function, group, hibernation, pool, until
from harness.groups import Team, member_function
from harness.prometheus import (
    MONITORING,
    RULES,
    Scrape,
    check_rules_on,
    firing_at,
    promtool,
    spelt,
)
from harness.sleepers import Seat, counter
from hotseat.controller.metrics.catalogue import TOPICS

LABELS = {family.name: family.labels for topic in TOPICS.values() for family in topic}
ANSWERS = "hotseat_function_answers_total"
SNAPSHOTS = "hotseat_snapshot_operations_total"


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(pool(warm={"min": 4}), function())


def scrape(server):
    """Every scrape is also held to the catalogue."""
    server.items("seats")  # It has the routers report.
    found = Scrape(server)
    for sample in found.samples:
        name = sample.name if sample.name in LABELS else sample.name.rpartition("_")[0]
        assert tuple(label for label in sample.labels if label != "le") == LABELS[name]
    assert len({spelt(s.name, s.labels) for s in found.samples}) == len(found.samples)
    return found


def reaches(server, value, name, **labels):
    return until(lambda: (found := scrape(server))(name, **labels) == value and found)


def apply(server, *resources):
    """With the code inline, which spares the command's start-up."""
    for spec in (resource["spec"] for resource in resources):
        if "path" in spec.get("code", ()):
            spec["code"] = {"inline": Path(spec["code"]["path"], "main.py").read_text()}
    server.apply_now(*resources)


def declare(server, *resources):
    apply(server, *resources)
    for resource in resources:
        plural, name = f"{resource['kind'].lower()}s", resource["metadata"]["name"]
        until(lambda p=plural, n=name: server.ready(p, n)["status"] == "True")


def test_the_reuse_alert_fires_for_the_function_that_has_stopped_reusing_and_no_other(up, tmp_path):
    brief = {"idleTimeout": "50ms"}
    server = up(
        pool(warm={"min": 4}),
        function("forgetful", **brief),
        function("crowded", **brief),
        function("oneshot", oneshot=True),
        function("steady"),
    )
    minutes, series = 14, defaultdict(dict)
    for minute in range(minutes + 1):
        for name in ("forgetful", "oneshot", "steady"):
            assert server.call(tenant="acme", function=name).status == 200
        assert server.call(tenant=f"newcomer-{minute}", function="crowded").status == 200
        until(lambda: not server.items("instances", function="forgetful"))
        for sample in scrape(server).samples:
            series[spelt(sample.name, sample.labels | {"job": "up"})][minute] = sample.value

    # Only the time between the scrapes is made up. A loaded machine may leave the pool short.
    values = {
        name: " ".join(f"{seen[n]:f}" if n in seen else "_" for n in range(minutes + 1))
        for name, seen in series.items()
    }
    labels = {"job": "up", "namespace": "default", "function": "forgetful", "severity": "warning"}
    (rule,) = [rule for rule in RULES if rule["alert"] == "HotseatReuseCollapsed"]
    said = rule["annotations"] | {
        "summary": "Function default/forgetful has stopped reusing its instances.",
        "cause": rule["annotations"]["cause"].partition("{{")[0] + "Reaped.",
    }
    alert = {"alertname": rule["alert"], "eval_time": f"{minutes}m"}
    check_rules_on(
        tmp_path,
        values,
        alert_rule_test=[alert | {"exp_alerts": [{"exp_labels": labels, "exp_annotations": said}]}],
        promql_expr_test=[firing_at(4, [])],
    )
    for name in ("crowded", "oneshot"):
        assert scrape(server)(ANSWERS, function=name, start="reused") == 0


def test_requests_are_counted_by_start_and_by_outcome(server):
    before = scrape(server)

    for path in ("/", "/", "/?status=500", "/?exit=1"):
        server.call(path, "acme", method="POST")

    found = reaches(server, 4, "hotseat_function_requests_total", function="app")
    assert found(ANSWERS, function="app", start="reused") == 2
    assert found(ANSWERS, function="app") == 3
    for cause in ("failed", "refused"):
        assert found("hotseat_function_failures_total", function="app", cause=cause) == 1
    buckets = found.find("hotseat_function_duration_seconds_bucket", function="app")
    assert (buckets[-1].labels["le"], buckets[-1].value) == ("+Inf", 3)
    for bucket in buckets:
        whole, le = "hotseat_request_duration_seconds_bucket", bucket.labels["le"]
        assert bucket.value == found(whole, le=le) - before(whole, le=le)
    for name, added in {
        "hotseat_request_duration_seconds_count": 3,
        "hotseat_queue_wait_seconds_count": 1,
        "hotseat_router_requests_total": 4,
        "hotseat_claim_attempts_total": 1,
        "hotseat_claim_duration_seconds_count": 1,
    }.items():
        assert found(name) - before(name) == added, name
    assert (found("hotseat_routers"), found("hotseat_ring_share_ratio")) == (1, 1)
    assert found("hotseat_work_queue_duration_seconds_count", queue="seat") > 0
    reaches(
        server, 1, "hotseat_function_instance_ends_total", function="app", reason="InstanceLost"
    )


def test_a_seat_that_outgrows_its_pool_shows_in_queues_scaling_and_waits(server, tmp_path):
    small = pool("small", warm={"min": 1}, maxInstances=1)
    declare(server, small, function("busy", pool="small", concurrency=1))
    with ThreadPoolExecutor() as threads:
        path = f"/?until={tmp_path}/done"
        calls = [threads.submit(server.call, path, function="busy") for _ in range(3)]
        try:
            reaches(server, 2, "hotseat_function_queued", function="busy")
            reaches(server, 1, "hotseat_router_in_flight")
            found = until(lambda: (s := scrape(server))("hotseat_claims_waiting") and s)
        finally:
            (tmp_path / "done").touch()

    assert [call.result().status for call in calls] == [200] * 3
    assert found("hotseat_router_queued") == 2
    assert found("hotseat_function_scalings_total", function="busy", direction="up") >= 1
    assert found("hotseat_function_instances", function="busy") == 1
    assert found("hotseat_pool_max_instances", pool="small") == 1
    assert not reaches(server, 0, "hotseat_claims_waiting").find("hotseat_function_queued")
    assert scrape(server)("hotseat_claim_wait_seconds_count", pool="small") >= 1


def test_what_does_not_start_or_is_not_ready_shows(server, tmp_path):
    (tmp_path / "doomed").touch()
    declare(server, function("fragile", env={"FAIL_START": str(tmp_path)}))
    apply(server, function("homeless", pool="nowhere"), pool("bad", preload=["no_such_module"]))

    assert server.call(tenant="doomed", function="fragile").error == "start-failed"

    until(lambda: scrape(server)("hotseat_function_start_failures_total", function="fragile"))
    reaches(server, 1, "hotseat_function_not_ready", function="homeless", reason="PoolNotFound")
    reaches(server, 1, "hotseat_pool_not_ready", pool="bad")
    assert scrape(server)("hotseat_events_total", type="Warning", reason="StartFailed") >= 1
    apply(server, function("homeless"))
    reaches(server, 0, "hotseat_function_not_ready", function="homeless")
    assert server.api("DELETE", "/api/v1/pools/default/bad").status == 200


def test_series_go_with_their_function_and_pool_and_begin_anew(server):
    resources = pool("brief", warm={"min": 1}), function("brief", pool="brief")
    declare(server, *resources)
    server.call(function="brief")
    before = reaches(server, 1, ANSWERS, function="brief")

    for plural in ("functions", "pools"):
        assert server.api("DELETE", f"/api/v1/{plural}/default/brief").status == 200

    found = until(lambda: "brief" not in (s := scrape(server)).text and s)
    whole = "hotseat_request_duration_seconds_count"
    assert found(whole) == before(whole)
    declare(server, *resources)
    found = scrape(server)
    assert [s.value for s in found.find("hotseat_function_requests_total", function="brief")] == [0]
    assert found("hotseat_claim_attempts_total", pool="brief") == 0


def test_saves_and_restores_are_counted_with_their_bytes(server):
    declare(server, counter("notes"))
    seat, before = Seat(server, "acme", "notes"), scrape(server)

    seat.add()
    seat.hibernate()
    seat.add()

    found = scrape(server)
    for operation, count in {"save": 1, "conclude": 1, "restore": 2}.items():
        for name in (SNAPSHOTS, "hotseat_snapshot_duration_seconds_count"):
            assert found(name, operation=operation) - before(name, operation=operation) == count
        size = "hotseat_snapshot_workspace_bytes_total"
        assert found(size, operation=operation) > before(size, operation=operation)
    assert found("hotseat_snapshot_sent_bytes_total") > before("hotseat_snapshot_sent_bytes_total")
    assert found(ANSWERS, function="notes", start="woken") == 1


def test_a_hibernation_that_cannot_save_shows_until_it_can(server):
    declare(server, counter("hoarder", snapshots={"maxSize": 1}))
    Seat(server, "acme", "hoarder").add()

    server.apply_now(hibernation(function="hoarder"))

    reaches(server, 1, "hotseat_unsaved_seats", function="hoarder")
    found = reaches(server, 1, "hotseat_hibernations", phase="Failed")
    assert found(SNAPSHOTS, operation="save", result="failed") >= 1
    apply(server, counter("hoarder"))
    found = reaches(server, 1, "hotseat_hibernations", phase="Hibernated")
    assert not found.find("hotseat_unsaved_seats")


def test_a_hibernation_that_waits_for_a_request_shows_its_age(server, tmp_path):
    age = "hotseat_longest_hibernation_seconds"
    declare(server, function("lingers", state="workspace"))
    seat = Seat(server, "acme", "lingers")
    with ThreadPoolExecutor() as threads:
        threads.submit(seat.call, f"/?until={tmp_path}/done")
        try:
            until(lambda: seat.report.get("inFlight"))
            hibernating = threads.submit(seat.hibernate)
            until(lambda: server.instances("Draining", function="lingers"))
            first = until(lambda: scrape(server)(age, function="lingers"))
            until(lambda: scrape(server)(age, function="lingers") > first)
        finally:
            (tmp_path / "done").touch()
        hibernating.result()

    until(lambda: not scrape(server).find(age, function="lingers"))


def test_groups_are_counted_by_phase_and_never_named(server):
    declare(server, member_function("agent"))
    server.apply_now(group("secret-team", function="agent", replicas=1))
    team = Team(server.api, "secret-team")

    team.await_phase("Running")

    found = reaches(server, 2, "hotseat_group_members", phase="Ready")
    assert (found("hotseat_groups", phase="Running"), found("hotseat_group_members")) == (1, 2)
    assert "secret-team" not in found.text
    team.delete()
    assert reaches(server, 0, "hotseat_groups")("hotseat_group_members") == 0


def test_promtool_accepts_the_metrics_which_have_the_values_that_queries_select(server):
    declare(server, function("last"))
    server.call("/?exit=1", 'ac"me', function="last", method="POST")
    server.call(tenant='ac"me', function="last")
    found = reaches(server, 2, "hotseat_function_requests_total", function="last")

    promtool("check", "metrics", stdin=found.text)
    assert not re.search(r"ac.{0,2}me\b", found.text)
    dashboard = (MONITORING / "grafana.json").read_text().replace("\\", "")
    queries = " ".join([dashboard, *(rule["expr"] for rule in RULES)])
    for name, matchers in re.findall(r"(hotseat_\w+){(.*?)}", queries):
        for label, values in re.findall(r'(\w+)(?:=~?|!=)"([\w|]+)"', matchers):
            for value in values.split("|"):
                assert found.find(name, **{label: value}), (name, label, value)
