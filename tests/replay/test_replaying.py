import os
import subprocess
import sys
import sysconfig
from itertools import accumulate
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from hotseat.model.errors import InvalidInput
from hotseat.model.functions import FunctionSpec
from hotseat.model.pools import PoolSpec
from hotseat.model.values import from_plain
from hotseat.replay.activity import of_calls
from hotseat.replay.policy import Policy
from hotseat.replay.simulation import simulate

calls = st.lists(st.tuples(st.floats(0, 4000) | st.just(300.0), st.floats(0, 30)), min_size=1)
policies = st.sampled_from(["auto", "1s", "10m", "never"]).map(Policy.of)


def log(*rows):
    return "time_s,function,tenant,duration_s\n" + "".join(f"{t},f,{s},{d}\n" for t, s, d in rows)


def azure(*rows):
    lines = [["HashOwner", "HashApp", "HashFunction", "Trigger", *range(1, len(rows[0][1]) + 1)]]
    lines += (["o", "a", n, trigger, *counts] for n, (trigger, counts) in enumerate(rows))
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def costs(answer):
    return {item["policy"]: (item["coldStarts"], item["idleMinutes"]) for item in answer["items"]}


def activity_of(calls):
    return of_calls(accumulate(gap for gap, _ in calls), (length for _, length in calls), 0)


def test_a_fixed_timeout_costs_what_can_be_worked_out_by_hand(replay):
    # Idle from minute 1 to 5, and from 6 to 30, where the last call begins.
    trace = log((0, "a", 60), (300, "a", 60), (1800, "a", 60))

    answer = replay(trace, "--policy", "1m,10m,never", "--start-time", "0s")

    assert costs(answer) == {"1m": (3, 2), "10m": (2, 14), "never": (1, 28)}


def test_a_seat_is_idle_only_when_its_longest_call_has_ended(replay):
    trace = log((0, "a", 600), (10, "a", 1), (630, "a", 0))

    assert costs(replay(trace, "--policy", "1m", "--start-time", "0")) == {"1m": (1, 0.5)}


def test_a_start_delays_the_calls_that_wait_for_it_and_counts_once(replay):
    trace = log((0, "a", 10), (5, "a", 30), (120, "a", 0))

    assert costs(replay(trace, "--policy", "1m", "--start-time", "30s")) == {"1m": (1, 1)}


def test_a_claim_ahead_is_charged_from_when_it_begins(replay):
    trace = log(*((3600 * hour, "a", 0) for hour in range(20)))

    (quick,) = replay(trace, "--policy", "auto", "--start-time", "0")["items"]
    (slow,) = replay(trace, "--policy", "auto", "--start-time", "60s")["items"]

    assert (slow["coldStarts"], slow["claimsAhead"], slow["claimsInVain"]) == (2, 18, 0)
    assert slow["idleMinutes"] - quick["idleMinutes"] >= 18


def test_a_call_that_comes_before_the_claim_ahead_is_ready_is_a_cold_start():
    def outcome(last):
        activity = of_calls([*range(0, 36_000, 3600), last], [0] * 11, 0)
        return simulate(activity, Policy.of("auto"), 60, last, Random(0))

    punctual = outcome(36_000)
    early = outcome(punctual.claims[-1] + 59)

    assert early.claims == punctual.claims
    assert early.cold_starts == punctual.cold_starts + 1


def test_a_claim_for_a_call_that_never_comes_is_reported(replay):
    trace = log(*((3600 * hour, "a", 0) for hour in range(5)), (86_400, "b", 0))

    (item,) = replay(trace, "--policy", "auto")["items"]

    assert (item["claimsAhead"], item["claimsInVain"]) == (4, 1)


@settings(max_examples=50, deadline=None)
@given(calls, calls)
def test_what_auto_did_does_not_depend_on_later_calls(past, future):
    now = sum(gap for gap, _ in past) + future[0][0]

    def done(calls):
        outcome = simulate(activity_of(calls), Policy.of("auto"), 2, 1e7, Random(0))
        return [
            [t for t in times if t < now - 1e-6] for times in (outcome.claims, outcome.releases)
        ]

    assert done(past) == done(past + future)


@settings(max_examples=50, deadline=None)
@given(calls, policies, st.floats(0, 100))
def test_every_claim_is_released_before_the_next(calls, policy, start_seconds):
    outcome = simulate(activity_of(calls), policy, start_seconds, 1e7, Random(0))

    spans = list(zip(outcome.claims, outcome.releases, strict=True))
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    assert 1 <= outcome.cold_starts <= len(spans)
    assert outcome.claims_in_vain <= outcome.claims_ahead


def test_timers_are_reported_apart_but_decided_alike(replay):
    halves = [1, *[0] * 29] * 8

    (named,) = replay(azure(("timer", halves), ("http", halves)), "--policy", "auto")["items"]
    (unnamed,) = replay(azure(("http", halves), ("http", halves)), "--policy", "auto")["items"]

    assert named.pop("timers")["coldStarts"] == named.pop("others")["coldStarts"] == 2
    assert named == unnamed


def test_the_seed_alone_places_calls_within_their_minute(replay):
    trace = azure(("http", [2, 0, 1, 0, 0, 3] * 5))

    assert replay(trace, "--seed", "1") == replay(trace, env={"HOTSEAT_SEED": "1"})
    assert costs(replay(trace, "--seed", "1")) != costs(replay(trace, "--seed", "2"))


def test_a_minute_of_a_billion_calls_is_replayed(replay):
    answer = replay(azure(("http", [10**9, 0, 0, 0])), "--policy", "2m")

    assert answer["trace"]["calls"] == 10**9
    assert costs(answer) == {"2m": (1, 3)}


def test_a_trace_past_the_bound_is_sampled_whatever_its_order_and_says_so(replay):
    rows = [(1000 * turn, tenant, 0) for tenant in range(2000) for turn in range(2)]
    arguments = "--policy", "1m", "--max-calls", "10000"

    answer = replay(log(*rows), *arguments)

    assert answer["trace"]["shareReplayed"] < 0.3
    assert answer["items"][0]["coldStarts"] == pytest.approx(4000, rel=0.15)
    assert "estimates" in answer["notes"][0]
    assert replay(log(*reversed(rows)), *arguments) == answer


def test_one_seat_past_the_bound_is_refused(replay):
    with pytest.raises(InvalidInput, match="one seat alone passes --max-calls"):
        replay(log(*((second, "a", 0) for second in range(200))), "--max-calls", "100")


def test_the_advice_is_valid_yaml_that_covers_the_peaks(run):
    alone = [(100 * n, f"alone-{n}", 0) for n in range(100)]
    burst = [(20_000 + n / 10, f"burst-{n}", 5) for n in range(8)]

    text = run(log(*alone, *burst), "--policy", "30s,never").stdout

    function, pool = (doc["spec"] for doc in yaml.safe_load_all(text[text.index("# Function") :]))
    assert function == {"idleTimeout": "30s"}
    assert pool == {"warm": {"min": 1, "max": 10}, "maxInstances": 8 + 2 + 10}
    from_plain({"pool": "p", **function}, FunctionSpec)
    from_plain(pool, PoolSpec)


def test_the_advice_follows_the_price_of_a_cold_start(replay):
    trace = log(*((300 * n, "a", 0) for n in range(10)))

    def advice(price):
        answer = replay(trace, "--policy", "30s,10m", "--cold-start-price", price)
        return answer["recommendation"]["idleTimeout"]

    assert (advice("1m"), advice("1h")) == ("30s", "10m")


@pytest.mark.parametrize("times", [[0], [0, 50, 400, 3000, 9000]])
def test_both_charts_name_every_policy(run, tmp_path, times):
    text = run(log(*((time, "a", 0) for time in times)), "--chart", "chart.svg").stdout

    names = {"30s", "90s", "5m", "10m", "30m", "1h", "auto"}
    drawn = text[text.index("cold starts (") : text.index("# Function")]
    assert names <= set(drawn.replace(",", " ").split())
    assert names <= {node.text for node in ElementTree.parse(tmp_path / "chart.svg").iter()}


@pytest.mark.parametrize(
    "arguments",
    [("--policy", "soon"), ("--column", "when"), ("--chart", "a.png"), ("--chart", "no/a.svg")],
)
def test_a_wrong_option_is_named(run, arguments):
    result = run(log((0, "a", 0)), *arguments)

    assert result.exit_code == 2
    assert arguments[0] in result.stderr


def test_the_command_reads_a_pipe_and_refuses_without_a_traceback(tmp_path):
    def hotseat(path, text=""):
        command = [sys.executable, "-m", "hotseat", "replay", path]
        return subprocess.run(command, input=text, capture_output=True, text=True, cwd=tmp_path)

    good, missing = hotseat("-", log((0, "a", 0))), hotseat("gone.csv")

    assert (good.returncode, good.stdout[:16]) == (0, "1 call to 1 seat")
    assert (missing.returncode, missing.stderr) == (2, "gone.csv: No such file or directory\n")


def test_the_manuals_example_works(tmp_path):
    page = (Path(__file__).parents[2] / "docs/replay.md").read_text()
    script = page.split("```sh\n")[1].partition("```")[0]
    env = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}

    output = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path, env=env, text=True)

    assert "idleTimeout: auto" in output
    assert (tmp_path / "chart.svg").exists()
