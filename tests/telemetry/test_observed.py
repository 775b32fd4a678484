"""One server with traces, the access log and JSON logs on."""

import json
import re

import pytest

from harness import until
from harness.collector import new_context
from harness.diary import answer_on, head, until_counted


def received(answer, name):
    return [value for key, value in answer.json["headers"] if key == name]


def test_a_wake_is_one_connected_trace(observed, collector):
    observed.call(tenant="sleeper", function="kept")
    observed.cli("hibernate", "kept", "--tenant", "sleeper")
    trace, caller, headers = new_context()
    answer = observed.call("/a?b", "sleeper", function="kept", headers=headers)
    assert answer.start == "woken"
    assert re.fullmatch(r"queue;dur=[\d.]+, wake;dur=[\d.]+", answer.headers["Server-Timing"])

    spans = collector.trace(trace, "GET kept", "wake")
    names = {span.id: name for name, span in spans.items()} | {caller: "caller"}
    assert len(collector.of(trace)) == len(spans)
    assert {name: names[span.parent] for name, span in spans.items()} == {
        "GET kept": "caller",
        "queue": "GET kept",
        "wake": "queue",
        "look-up": "wake",
        "claim": "wake",
        "restore": "wake",
        "assign": "wake",
        "instance": "GET kept",
    }
    assert received(answer, "traceparent") == [f"00-{trace}-{spans['instance'].id}-01"]
    request, wake = spans["GET kept"], spans["wake"]
    assert request.began <= wake.began <= spans["restore"].began
    assert request.resource["service.name"] == "hotseat-router"
    assert wake.resource["service.name"] == "hotseat-controller"
    assert wake.resource["deployment.environment.name"] == "test"
    seat = {"hotseat.tenant": "sleeper", "hotseat.start": "woken"}
    for span in (request, wake):
        assert span.attributes.items() >= (seat | {"hotseat.instance": answer.instance}).items()
    assert request.attributes["url.path"] == "/a"
    assert {(path, sent["x-key"]) for path, sent, _ in collector.exports} == {
        ("/v1/traces", "sesame")
    }
    assert observed.logged(traceId=trace)["queueMs"] > 0


def test_requests_that_share_a_claim_are_linked_to_it(observed, collector, marks):
    (hold := marks / "hold/crowd").touch()
    traces, calls = [], []
    for number in range(3):
        trace, _, headers = new_context()
        traces.append(trace)
        lines = f"traceparent: {headers['traceparent']}\r\n"
        calls.append(observed.connect(head("app", "crowd", lines=lines)))
        until_counted(observed, "crowd", 0, number + 1)
    hold.unlink()
    assert [answer_on(call).status for call in calls] == [200] * 3
    start = collector.trace(traces[0], "start")["start"]
    assert [collector.trace(t, "queue")["queue"].links for t in traces] == [[start.id]] * 3


def test_each_oneshot_request_has_its_own_claim_in_its_trace(observed, collector):
    contexts = [new_context() for _ in range(2)]
    calls = [
        observed.connect(head("once", "acme", lines=f"traceparent: {h['traceparent']}\r\n"))
        for _, _, h in contexts
    ]
    for (trace, _, _), call in zip(contexts, calls, strict=True):
        instance = answer_on(call).instance
        until(
            lambda trace=trace, instance=instance: any(
                span.name == "start" and span.attributes.get("hotseat.instance") == instance
                for span in collector.of(trace)
            )
        )


def test_a_trace_that_is_not_sampled_is_passed_on_and_not_recorded(observed, collector):
    trace, caller, headers = new_context("00")
    answer = observed.call(tenant="shy", headers=headers | {"tracestate": "a=b"})
    [passed] = received(answer, "traceparent")
    assert re.fullmatch(f"00-{trace}-(?!{caller})[0-9a-f]{{16}}-00", passed)
    assert received(answer, "tracestate") == ["a=b"]
    later, _, headers = new_context()
    observed.call(tenant="bold", headers=headers)
    collector.trace(later, "GET app", "start")
    assert not [s for s in collector.spans if s.attributes.get("hotseat.tenant") == "shy"]
    assert not collector.of(trace)


@pytest.mark.parametrize(
    "header", [None, "nonsense", f"00-{'0' * 32}-{'1' * 16}-01", f"ff-{'1' * 32}-{'1' * 16}-01"]
)
def test_without_a_valid_context_a_new_trace_begins(observed, collector, header):
    observed.call(tenant="warm")
    answer = observed.call(tenant="warm", headers={"TraceParent": header, "tracestate": "a=b"})
    [passed] = received(answer, "traceparent")
    assert not received(answer, "tracestate")
    spans = collector.trace(passed.split("-")[1], "GET app")
    assert spans.keys() == {"GET app", "instance"}
    assert spans["GET app"].parent == ""


def test_a_failed_start_fails_its_spans(observed, collector, marks):
    (marks / "fail/doomed").touch()
    trace, _, headers = new_context()
    assert observed.call(tenant="doomed", headers=headers).error == "start-failed"
    spans = collector.trace(trace, "GET app", "start")
    assert {name for name, span in spans.items() if span.failed} == {"GET app", "start", "assign"}
    assert spans["GET app"].attributes["error.type"] == "start-failed"
    assert observed.logged(traceId=trace, status=502)["reason"] == "start-failed"


def test_the_access_log_has_each_way_that_a_request_ends(observed, marks):
    observed.call(tenant="warm")
    answer = observed.call("/fn/app/served?status=201", "warm", function=None, method="PUT")
    line = observed.logged(path="/fn/app/served")
    assert line.pop("ms") > 0
    assert (
        line.items()
        >= {
            "client": "127.0.0.1",
            "method": "PUT",
            "status": 201,
            "bytes": len(answer.body),
            "namespace": "default",
            "function": "app",
            "tenant": "warm",
            "instance": answer.instance,
            "start": "reused",
        }.items()
    )
    observed.call("/nowhere", function=None)
    assert observed.logged(path="/nowhere", status=404)["reason"] == "unknown-function"
    (hold := marks / "hold/impatient").touch()
    with observed.begin("/left", "impatient"):
        until_counted(observed, "impatient", 0, 1)
    assert observed.logged(path="/fn/app/left")["status"] == 499
    hold.unlink()


def test_no_token_reaches_a_log_or_a_span(observed, collector):
    token = observed.cli("token", "guarded", "--tenant", "acme").stdout.strip()
    secret = {"X-Hotseat-Token": token, "Authorization": "Bearer hush", "Cookie": "c=hush"}
    assert observed.call("/?key=hush", function="guarded", headers=secret).status == 200
    paths = [
        f"/_hotseat/port/{token}/x",
        "/_hotseat/group/hush/x",
        f"/fn/guarded/{token}",
        "/#hush",
    ]
    for path in paths:
        observed.call(path, function=None)
    last, _, headers = new_context()
    observed.call("/last", function=None, headers=headers)
    collector.trace(last, "GET")
    observed.logged(traceId=last)
    observed.logged(path="/_hotseat/port/<hidden>/x")
    everything = observed.output.encode() + b"".join(body for _, _, body in collector.exports)
    for text in (token[-40:], token[10:50], "hush", "sesame", "misspelt", observed.token):
        assert text.encode() not in everything


def test_every_line_is_json_and_a_tenant_stays_a_value(observed):
    tenant = '", "level": "error \u2028\u202e'
    answer = observed.call(tenant=tenant)
    assert observed.logged(tenant=tenant, logger="hotseat.access")["level"] == "info"
    observed.logged(tenant=tenant, reason="Claimed", function="app", instance=answer.instance)
    for line in observed.output.splitlines():
        if '"pid"' in line:
            assert line.isascii()
            assert json.loads(line).keys() >= {"time", "level", "logger", "message"}
