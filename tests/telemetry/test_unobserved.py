"""With traces off, and with a collector that is of no use."""

import re
import socket

import pytest

from harness import function, pool, until
from harness.collector import PROMPTLY, Collector, new_context
from harness.diary import answer_on, until_counted

DURATION = r"dur=(\d+\.\d)"


@pytest.fixture(scope="module")
def plain(module_up, resources):
    return module_up(*resources, env={"PYTHONPROFILEIMPORTTIME": "1"})


def test_with_traces_off_the_callers_context_passes_and_nothing_is_loaded(plain):
    sent = {"traceparent": "anything at all", "tracestate": "a=b"}
    for _ in ("claimed", "reused"):
        assert dict(plain.call(headers=sent).json["headers"]).items() >= sent.items()
    assert "hotseat.router.process" in plain.output
    assert "opentelemetry" not in plain.output
    assert " GET /" not in plain.output


def test_only_a_request_that_waited_has_server_timing_beside_the_apps_own(plain):
    first, second = (plain.call("/?header-server-timing=db", "timed") for _ in range(2))
    own, ours = first.headers.get_all("Server-Timing")
    queue, claim = map(float, re.fullmatch(f"queue;{DURATION}, claim;{DURATION}", ours).groups())
    assert own == "db"
    assert 0 < claim <= queue
    assert second.headers.get_all("Server-Timing") == ["db"]


def test_a_wait_for_a_slot_is_only_a_queue(plain, tmp_path):
    until(lambda: "Server-Timing" not in plain.call(tenant="slot", function="narrow").headers)
    running = plain.begin(f"/?until={tmp_path}/go", "slot", "narrow")
    until_counted(plain, "slot", 1, 0)
    waiting = plain.begin("/", "slot", "narrow")
    until_counted(plain, "slot", 1, 1)
    (tmp_path / "go").touch()
    assert answer_on(running).status == 200
    assert re.fullmatch(f"queue;{DURATION}", answer_on(waiting).headers["Server-Timing"])


def test_an_error_after_a_wait_has_server_timing(plain, marks):
    (hold := marks / "hold/late").touch()
    (marks / "fail/doomed").touch()
    late, doomed = plain.call(tenant="late", function="hasty"), plain.call(tenant="doomed")
    hold.unlink()
    assert (late.error, doomed.error) == ("no-capacity", "start-failed")
    assert float(re.fullmatch(f"queue;{DURATION}", late.headers["Server-Timing"])[1]) >= 100
    assert re.fullmatch(f"queue;{DURATION}", doomed.headers["Server-Timing"])
    assert "Server-Timing" not in plain.call(function="unknown").headers


def test_a_collector_that_never_answers_holds_up_neither_requests_nor_stopping(up):
    with Collector() as collector:
        collector.answering.clear()
        env = {
            **PROMPTLY,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_EXPORTER_OTLP_TIMEOUT": "3600",
            "OTEL_BSP_MAX_QUEUE_SIZE": "8",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "8",
            "OTEL_SERVICE_NAME": "front",
        }
        server = up(pool(), function(), env=env)
        server.call()
        until(lambda: len(collector.exports) == 2)
        assert {server.call().status for _ in range(50)} == {200}
        assert server.call(tenant="new").status == 200
        server.process.terminate()
        assert server.process.wait(20) == 0
    assert {span.resource["service.name"] for span in collector.spans} == {"front"}
    assert 1 <= server.output.count("traces may be lost") <= 2


def test_a_dead_collector_is_reported_without_its_login_and_text_stays_text(up):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:hush@127.0.0.1:{closed.getsockname()[1]}"
        arguments = ["--access-log", "--log-level", "warning"]
        env = {**PROMPTLY, "HOTSEAT_OTLP_ENDPOINT": url}
        server = up(pool(), function(), arguments=arguments, env=env)
        assert server.call("/a", "x\u2028y\u202e", headers=new_context()[2]).status == 200
        until(lambda: "warning: traces may be lost" in server.output)
    line = r'(?m)^\d\d:\d\d:\d\d app "x\\u2028y\\u202e": 127.0.0.1 GET /a 200 [\d.]+ ms \w+ python-'
    until(lambda: re.search(line, server.output))
    assert "claimed python-" not in server.output.replace("ms claimed", "")
    assert "hush" not in server.output + str([router.cmdline() for router in server.routers()])


def test_traces_without_the_extra_name_the_cure(up, collector):
    project = up(pool(), function(), start=False)
    project.write("hide/sitecustomize.py", "import sys; sys.modules['opentelemetry'] = None")
    project.env["PYTHONPATH"] = str(project.folder / "hide")
    refused = project.cli("up", "--otlp-endpoint", collector.url, status=2)
    assert 'pip install "hotseat[traces]"' in refused.stderr
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
    assert project.start().call().status == 200
    assert project.output.count('pip install "hotseat[traces]"') == 1
