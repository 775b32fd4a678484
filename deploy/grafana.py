"""Writes the Grafana dashboard: `python deploy/grafana.py`."""

import json
from pathlib import Path

DASHBOARD = Path(__file__).with_name("chart") / "monitoring/grafana.json"

ALL = 'job=~"$job"'
NAMESPACED = f'{ALL}, namespace=~"$namespace"'
FUNCTION = f'{NAMESPACED}, function=~"$function"'
SOURCE = {"type": "prometheus", "uid": "${datasource}"}


def _by(labels):
    return f" by ({labels})" if labels else ""


def rate(name, where=ALL, by=""):
    return f"sum{_by(by)} (rate({name}{{{where}}}[$__rate_interval]))"


def own(name, where=ALL, by=""):
    return f"sum{_by(by)} ({name}{{{where}}})"


def highest(name, where=ALL, by=""):
    return f"max{_by(by)} ({name}{{{where}}})"


def shared(name, where=ALL, by="", series=""):
    """Every controller has the whole of it. `series` are all its labels, if more than `by`."""
    labels = ", ".join(filter(None, ["job", series or by]))
    return f"sum{_by(by)} ({highest(name, where, labels)})"


def quantile(part, name, where=ALL, by=""):
    labels = ", ".join(filter(None, ["le", by]))
    return f"histogram_quantile({part}, {rate(f'{name}_bucket', where, labels)})"


def percentiles(name, where=ALL):
    return {f"p{p}": quantile(p / 100, name, where) for p in (50, 90, 99)}


def stat(title, unit, query, description=""):
    return {
        "type": "stat",
        "title": title,
        "description": description,
        "fieldConfig": {
            "defaults": {"unit": unit, "color": {"mode": "fixed", "fixedColor": "blue"}},
            "overrides": [],
        },
        "options": {"reduceOptions": {"calcs": ["lastNotNull"]}, "graphMode": "area"},
        "targets": [{"refId": "A", "expr": query}],
    }


def chart(title, unit, queries, description="", stacked=False):
    """`queries` are by their legend."""
    look = {"fillOpacity": 30 if stacked else 5, "showPoints": "never"}
    look["stacking"] = {"mode": "normal" if stacked else "none"}
    return {
        "type": "timeseries",
        "title": title,
        "description": description,
        "fieldConfig": {"defaults": {"unit": unit, "min": 0, "custom": look}, "overrides": []},
        "options": {"tooltip": {"mode": "multi", "sort": "desc"}},
        "targets": [
            {"refId": chr(ord("A") + number), "expr": query, "legendFormat": legend}
            for number, (legend, query) in enumerate(queries.items())
        ],
    }


def top(query):
    return f"topk(10, {query})"


PER_FUNCTION, A_FUNCTION = "namespace, function", "{{namespace}}/{{function}}"
PER_POOL, A_POOL = "namespace, pool", "{{namespace}}/{{pool}}"
ANSWERS, RECLAIMS = "hotseat_function_answers_total", "hotseat_function_reclaims_total"
REQUESTS, ATTEMPTS = "hotseat_function_requests_total", "hotseat_claim_attempts_total"
PHASES = f"{PER_POOL}, phase"
REUSED = f'{FUNCTION}, start="reused"'
WARM, HELD = f'{NAMESPACED}, phase="Warm"', f'{NAMESPACED}, phase=~"Claimed|Serving|Draining"'
WARNINGS = f'{ALL}, type="Warning"'

# fmt: off
ROWS = {
    "At a glance": [
        stat("Requests", "reqps", rate("hotseat_requests_total")),
        stat("Reuse", "percentunit", f"{rate(ANSWERS, REUSED)} / {rate(ANSWERS, FUNCTION)}",
             "The part of the answers that needed no new instance."),
        stat("Seats", "short", shared("hotseat_seats")),
        stat("Warm instances", "short", shared("hotseat_instances", WARM, series=PER_POOL)),
        stat("Routers", "short", own("hotseat_routers")),
        stat("Controllers", "short", shared("hotseat_controllers")),
    ],
    "Reuse": [
        chart("Reclaims per request", "percentunit", {A_FUNCTION: top(
            f"{rate(RECLAIMS, FUNCTION, PER_FUNCTION)} / {rate(REQUESTS, FUNCTION, PER_FUNCTION)}"
        )}, "A reclaim is a claim for a seat that lost its instance minutes before. "
            "From 25% on, reuse has collapsed."),
        chart("Why seats had lost their instance", "ops",
              {"{{reason}}": rate(RECLAIMS, FUNCTION, "reason")}, stacked=True),
        chart("Kinds of start", "reqps", {"{{start}}": rate(ANSWERS, FUNCTION, "start")},
              stacked=True),
    ],
    "Requests": [
        chart("Busiest functions", "reqps",
              {A_FUNCTION: top(rate(REQUESTS, FUNCTION, PER_FUNCTION))}),
        chart("Latency, all functions", "s", percentiles("hotseat_request_duration_seconds")),
        chart("Slowest functions, p99", "s", {A_FUNCTION: top(
            quantile(0.99, "hotseat_function_duration_seconds", FUNCTION, PER_FUNCTION))}),
        chart("Failures", "reqps",
              {"{{cause}}": rate("hotseat_function_failures_total", FUNCTION, "cause")}),
        chart("Hotseat's own errors", "reqps",
              {"{{code}}": rate("hotseat_errors_total", by="code")}),
        chart("Requests by router", "reqps",
              {"{{router}}": rate("hotseat_router_requests_total", by="router")}),
    ],
    "Queues and scaling": [
        chart("Open requests", "short", {
            "at an instance": own("hotseat_router_in_flight"),
            "queued": own("hotseat_router_queued")}, stacked=True),
        chart("Longest queues", "short",
              {A_FUNCTION: top(own("hotseat_function_queued", FUNCTION, PER_FUNCTION))}),
        chart("Time in a queue", "s", percentiles("hotseat_queue_wait_seconds")),
        chart("Instances by function", "short",
              {A_FUNCTION: top(shared("hotseat_function_instances", FUNCTION, PER_FUNCTION))}),
        chart("Scaling decisions", "ops",
              {"{{direction}}": rate("hotseat_function_scalings_total", FUNCTION, "direction")}),
        chart("Instances that went", "ops", {
            "{{reason}}": rate("hotseat_function_instance_ends_total", FUNCTION, "reason"),
            "did not start": rate("hotseat_function_start_failures_total", FUNCTION)}),
    ],
    "Pools and claims": [
        chart("Instances", "short",
              {"{{phase}}": shared("hotseat_instances", NAMESPACED, "phase", PHASES)},
              stacked=True),
        chart("Claimed, of maxInstances", "percentunit", {A_POOL: top(
            f"{shared('hotseat_instances', HELD, PER_POOL, PHASES)}"
            f" / {shared('hotseat_pool_max_instances', NAMESPACED, PER_POOL)}")}),
        chart("Claim attempts", "ops", {
            "{{result}}": rate(ATTEMPTS, NAMESPACED, "result"),
            "in another's share": rate("hotseat_claim_fallbacks_total", NAMESPACED)}),
        chart("Claims that found nothing warm", "ops",
              {A_POOL: top(rate("hotseat_claim_wait_seconds_count", NAMESPACED, PER_POOL))}),
        chart("Wait for a warm instance", "s",
              percentiles("hotseat_claim_wait_seconds", NAMESPACED)),
        chart("From claim to serving", "s",
              percentiles("hotseat_claim_duration_seconds", NAMESPACED)),
    ],
    "Snapshots and groups": [
        chart("Snapshot operations", "ops", {"{{operation}} {{result}}":
              rate("hotseat_snapshot_operations_total", by="operation, result")}),
        chart("Their duration, p90", "s", {"{{operation}}":
              quantile(0.9, "hotseat_snapshot_duration_seconds", by="operation")}),
        chart("Their bytes", "Bps", {
            "{{operation}}": rate("hotseat_snapshot_workspace_bytes_total", by="operation"),
            "sent": rate("hotseat_snapshot_sent_bytes_total")}),
        chart("Seats that cannot be saved", "short",
              {A_FUNCTION: shared("hotseat_unsaved_seats", FUNCTION, PER_FUNCTION)}),
        chart("Longest hibernation under way", "s", {A_FUNCTION:
              top(highest("hotseat_longest_hibernation_seconds", FUNCTION, PER_FUNCTION))}),
        chart("Groups and Hibernations", "short", {
            "groups: {{phase}}": shared("hotseat_groups", by="phase") + " > 0",
            "Hibernations: {{phase}}": shared("hotseat_hibernations", by="phase") + " > 0"}),
    ],
    "Controllers": [
        chart("Work queue depth", "short",
              {"{{queue}}": own("hotseat_work_queue_depth", by="queue")}),
        chart("Reconciles, p99", "s",
              {"{{queue}}": quantile(0.99, "hotseat_work_queue_duration_seconds", by="queue")}),
        chart("Warning events", "ops",
              {"{{reason}}": rate("hotseat_events_total", WARNINGS, "reason")}),
        chart("Informer lag", "s", {
            "{{resource}}, p99": quantile(0.99, "hotseat_informer_lag_seconds", by="resource"),
            "{{resource}}, now": highest("hotseat_informer_behind_seconds", by="resource")}),
        chart("Calls to Kubernetes", "reqps",
              {"{{verb}} {{code}}": rate("hotseat_kubernetes_requests_total", by="verb, code")}),
        chart("Ring shares", "percentunit",
              {"{{instance}}": own("hotseat_ring_share_ratio", by="instance")}, stacked=True),
    ],
}
# fmt: on


def _variable(name, series):
    return {
        "name": name,
        "type": "query",
        "datasource": SOURCE,
        "query": f"label_values({series}, {name})",
        "refresh": 2,
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def _panels():
    y = 0
    for title, panels in ROWS.items():
        place = {"x": 0, "y": y, "w": 24, "h": 1}
        yield {"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": place}
        width, height = (4, 4) if panels[0]["type"] == "stat" else (8, 8)
        for number, panel in enumerate(panels):
            line, x = divmod(number * width, 24)
            place = {"x": x, "y": y + 1 + line * height, "w": width, "h": height}
            yield panel | {"datasource": SOURCE, "gridPos": place}
        y = place["y"] + height


def text():
    variables = [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        _variable("job", "hotseat_build_info"),
        _variable("namespace", f"hotseat_pool_max_instances{{{ALL}}}"),
        _variable("function", f"{REQUESTS}{{{NAMESPACED}}}"),
    ]
    head = {
        "uid": "hotseat",
        "title": "Hotseat",
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": variables},
    }
    # A panel to a line, so that a change reads well in a diff.
    panels = [json.dumps({"id": n} | panel) for n, panel in enumerate(_panels(), 1)]
    return json.dumps(head)[:-1] + ', "panels": [\n' + ",\n".join(panels) + "\n]}\n"


if __name__ == "__main__":
    DASHBOARD.write_text(text())
