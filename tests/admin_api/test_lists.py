import os
from datetime import datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import until

SEATS = [
    ("default", "app", "Zoë & co/1"),
    ("default", "app", "acme"),
    ("default", "other", "acme"),
    ("staging", "app", "acme"),
]


def seats_of(items):
    return sorted((i["namespace"], i["function"], i["tenant"]) for i in items if i["tenant"])


def test_instances_and_seats_tell_of_an_open_request(server, tmp_path):
    answer = server.call(tenant="acme", function="other")
    with server.begin(f"/?until={tmp_path}/release", "acme", "other") as connection:
        until(lambda: server.items("seats", function="other")[0]["inFlight"])
        [instance] = server.items("instances", function="other")
        [seat] = server.items("seats", function="other")
        (tmp_path / "release").touch()
        connection.recv(1)

    both = {"namespace": "default", "function": "other", "tenant": "acme", "inFlight": 1}
    assert datetime.fromisoformat(instance.pop("createdAt")).tzinfo
    assert instance == both | {
        "name": answer.instance,
        "pool": "python",
        "phase": "Serving",
        "address": f"127.0.0.1:{answer.json['env']['PORT']}",
        "pid": answer.json["pid"],
    }
    assert datetime.fromisoformat(seat.pop("lastRequestAt")).tzinfo
    assert datetime.fromisoformat(seat.pop("scaledAt")).tzinfo
    assert f"had no instance: claimed {answer.instance}" in seat.pop("scaling")
    assert seat == both | {
        "phase": "Active",
        "instances": [answer.instance],
        "queued": 0,
        "lastSnapshotAt": None,
        "snapshotBytes": None,
        "message": "",
    }


def test_a_warm_instance_belongs_to_nobody(server):
    warm = until(lambda: server.instances("Warm"))[0]

    assert (warm["function"], warm["tenant"]) == (None, None)
    os.kill(warm["pid"], 0)


@pytest.mark.parametrize("plural", ["seats", "instances", "events"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, SEATS),
        ({"namespace": "staging"}, SEATS[3:]),
        ({"function": "other"}, SEATS[2:3]),
        ({"tenant": "Zoë & co/1"}, SEATS[:1]),
        ({"namespace": "default", "function": "app", "tenant": "acme"}, SEATS[1:2]),
        ({"tenant": "ACME"}, []),
    ],
)
def test_filters_narrow_a_list(server, plural, query, expected):
    assert set(seats_of(server.items(plural, **query))) == set(expected)


@pytest.mark.parametrize("plural", ["pools", "functions", "seats", "instances", "events"])
def test_pages_add_up_to_the_list(server, plural):
    def identity(item):
        named = item.get("metadata", item)
        return [named.get(field) for field in ("namespace", "name", "function", "tenant", "time")]

    until(lambda: len(server.instances("Warm")) == 2)
    paged, cursor = [], ""
    while cursor is not None:
        page = server.api("GET", f"/api/v1/{plural}?limit=1&cursor={cursor}").json
        assert len(page["items"]) == 1
        paged += page["items"]
        cursor = page.get("cursor")

    assert len(paged) > 1
    assert list(map(identity, paged)) == list(map(identity, server.items(plural)))


def test_kinds_that_this_release_lacks_are_empty_lists(server):
    assert server.items("groups") == server.items("hibernations") == []


def test_metrics_parse_count_and_hold_no_tenant(server):
    def samples():
        families = text_string_to_metric_families(server.api("GET", "/metrics").body.decode())
        return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}

    server.call(tenant="acme", function="nowhere")

    until(lambda: samples().get(("hotseat_errors_total", "unknown-function")) == 1)
    until(lambda: samples()["hotseat_requests_total",] >= len(SEATS))
    assert samples()["hotseat_seats",] == len(SEATS)
    assert samples()["hotseat_instances", "Serving", "default", "python"] == 3
    text = server.api("GET", "/metrics").body.decode()
    assert "acme" not in text
    assert "Zo" not in text
