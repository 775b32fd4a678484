"""What a caller is told when its seat cannot serve it."""

from hotseat.model.problems import ErrorCode, Problem
from hotseat.proxy.terms import Failure
from hotseat.router.instance import Instance
from hotseat.wire.messages import Policy, SeatView

_CAUSES = {
    Failure.UNREACHABLE: "does not accept connections",
    Failure.REFUSED: "refused the request, which cannot be sent again",
    Failure.FULL: "refused the request, which cannot be sent again",
    Failure.STALE: "closed the connection without answering",
    Failure.CLOSED: "closed the connection without answering",
    Failure.MALFORMED: "answered with something that is not valid HTTP/1.1",
}


def queue_full(policy: Policy, slots: int) -> Problem:
    awaited = "a free slot in this tenant's instances" if slots else "this tenant's instance"
    settings = "concurrency, scale.max or queue.size" if slots else "queue.size"
    return Problem(
        ErrorCode.QUEUE_FULL,
        f'{policy.queue.size} requests already wait for {awaited} of "{policy.key}"; '
        f"try again, or raise {settings}",
    )


def waited_in_vain(policy: Policy, slots: int, view: SeatView) -> Problem:
    """`slots` is how many the seat's instances have. The controller's word comes first."""
    if slots:
        missing = f'no instance of "{policy.key}" had a free slot'
        busy = "its only slot is" if slots == 1 else f"all {slots} of its slots are"
        cause = f"for this tenant, {busy} busy; raise concurrency, scale.max or queue.timeout"
    else:
        missing = f'no instance of "{policy.key}" was ready'
        cause = "it is still starting; try again, or raise queue.timeout"
    detail = f"{missing} within {policy.queue.timeout}: {view.waiting_for or cause}"
    return Problem(view.error, detail)


def unanswered(policy: Policy, instance: Instance, failure: Failure) -> Problem:
    if failure is Failure.TIMEOUT:
        return Problem(
            ErrorCode.TIMEOUT,
            f"instance {instance.name} did not begin its response within "
            f"{policy.timeout}; raise the function's timeout if it needs longer",
        )
    if failure is Failure.EXHAUSTED:
        return Problem(
            ErrorCode.NO_CAPACITY,
            "the router has run out of descriptors or ports; raise its open-file limit",
        )
    return Problem(
        ErrorCode.INSTANCE_FAILED,
        f'instance {instance.name} {_CAUSES[failure]}; see "hotseat logs {policy.key}"',
    )
