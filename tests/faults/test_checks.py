"""The run's checks object to what they are there for."""

import json

import pytest

from faults.accounts import Account
from faults.score import Breach, Score
from faults.tracebacks import tracebacks
from harness import Answer


def answer(count, start="reused", instance="a", tenant="acme", owner="acme"):
    headers = {"X-Hotseat-Start": start, "X-Hotseat-Instance": instance}
    body = json.dumps({"tenant": tenant, "owner": owner, "count": count})
    return lambda account: account.answered(Answer(200, headers, body), account.stored)


def stored(count, owner="acme"):
    return lambda account: account.seen_in_store(owner, count)


def failure(account):
    account.failed("timeout")


@pytest.mark.parametrize(
    ("story", "breaches"),
    [
        ([answer(1), failure, answer(3), stored(1), answer(2, "recovered", "b")], []),
        ([answer(1, tenant="other")], [Breach.CROSSED]),
        ([answer(1, owner="other")], [Breach.CROSSED]),
        ([stored(1, "other")], [Breach.CROSSED]),
        ([answer(1), answer(1, "woken", "b")], [Breach.WENT_BACK]),
        ([answer(1), stored(1), answer(1, "recovered", "b")], [Breach.LOST]),
        ([stored(2), stored(1)], [Breach.LOST]),
        ([failure, answer(2), answer(4)], [Breach.RAN_TWICE]),
        ([answer(1), answer(2, instance="b"), answer(3)], [Breach.TWO_INSTANCES]),
    ],
)
def test_what_a_tenant_is_told_is_judged(story, breaches):
    score = Score()
    score.begin("a fault")
    account = Account(score, "acme", stateful=True)

    for step in story:
        step(account)

    assert list(score.rows["a fault"].breaches.elements()) == breaches


def test_a_failed_request_is_a_breach_only_in_a_graceful_restart():
    score = Score()
    for graceful in (False, True):
        score.begin(f"graceful={graceful}", graceful=graceful)
        score.request("acme", "timeout")

    assert [list(row.breaches) for row in score.rows.values()] == [[], [Breach.UNGRACEFUL]]
    assert score.report().endswith("FAILED; breaches: 1")


def test_only_a_traceback_through_hotseats_code_counts():
    def traceback(path):
        return f'Traceback (most recent call last):\n  File "{path}", line 7, in f\nValueError\n'

    log = traceback("/app/main.py") + traceback("/lib/site-packages/hotseat/cli/up.py")

    assert tracebacks(log) == ["cli/up.py, line 7"]
