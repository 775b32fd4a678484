"""What one member of a group needs next, from its last status and what is seen of it now."""

import enum
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from hotseat.model.groups import MemberPhase as Phase, MemberStatus, Role

# Before the first rebuild, the second, and so on. One more failure sets a member aside.
REBUILD_SECONDS = (0, 1, 5, 30)
_FORGIVEN_AFTER = timedelta(minutes=10)
_MAX_MESSAGE_CHARS = 500


class Step(enum.Enum):
    FORK = "fork it from the main agent"
    WAKE = "wake"
    HIBERNATE = "hibernate"
    DELETE = "delete"


class News(NamedTuple):
    """How a step has ended, or without one, that the member's instance has died.

    A `failure` is the member's own. A step that met other trouble brings no news.
    """

    step: Step | None
    snapshot: str | None = None
    failure: str = ""


class Sight(NamedTuple):
    instance: str | None = None  # one that serves
    running: bool = False  # it has one in any phase
    unsaved: bool = False  # it has state that is not in the store yet
    stateful: bool = False
    specs: str = ""  # changes with its group's, its function's and its pool's
    unusable: str = ""  # why its function cannot be a member's
    held_by: str = ""
    crowded: str = ""  # its pool, if that has no room
    busy: Step | None = None
    trouble: str = ""  # of its last step
    resting: bool = False  # after that trouble
    news: News | None = None

    @property
    def present(self) -> bool:
        return self.running or self.unsaved

    @property
    def waits(self) -> bool:
        """For a held seat. An instance that has no state goes by itself."""
        return bool(self.busy) or self.resting or (self.running and not self.unsaved)


class Next(NamedTuple):
    """Without a `status`, the member has left."""

    status: MemberStatus | None
    step: Step | None = None
    due: datetime | None = None


def awake(member: MemberStatus, sight: Sight, now: datetime, *, waits_for: str) -> Next:
    """For a member that should serve. `waits_for` says why it may not be started yet."""
    member = _count_failure(member, sight, now)
    forked = sight.news is not None and sight.news.step is Step.FORK
    if member.role is Role.AGENT and sight.stateful and (forked or sight.instance):
        member = replace(member, forked=True)
    if sight.instance:
        return Next(_shown(member, Phase.READY, instance=sight.instance))
    if sight.held_by:
        return Next(_shown(member, Phase.HELD, f"{sight.held_by} holds it"))
    if sight.unusable:
        return Next(_shown(member, Phase.PENDING, sight.unusable))
    phase, message = Phase.STARTING, sight.trouble
    if member.phase in (Phase.FAILED, Phase.SET_ASIDE) and member.failed_at:
        if member.failures > len(REBUILD_SECONDS) and member.role is not Role.MAIN:
            return Next(_shown(member, Phase.SET_ASIDE, member.message))
        phase, message = Phase.FAILED, member.message
        pause = REBUILD_SECONDS[min(member.failures, len(REBUILD_SECONDS)) - 1]
        if now < (due := member.failed_at + timedelta(seconds=pause)):
            return Next(_shown(member, phase, message), due=due)
    if sight.busy:
        if sight.crowded:
            message = f"{sight.crowded} is at maxInstances; raise it, or wait for a seat to go"
        return Next(_shown(member, phase, message))
    if waits_for:
        return Next(
            _shown(member, phase, message)
            if phase is Phase.FAILED
            else _shown(member, Phase.PENDING, waits_for)
        )
    unborn = member.role is Role.AGENT and sight.stateful and not member.forked
    step = Step.FORK if unborn else Step.WAKE
    return Next(_shown(member, phase, message), None if sight.resting else step)


def asleep(member: MemberStatus, sight: Sight, *, this_round: bool) -> Next:
    """A snapshot that the status names counts only if it was written in `this_round`."""
    news = sight.news if sight.news and sight.news.step is Step.HIBERNATE else None
    if not sight.present and not sight.busy:
        if news and news.failure:
            return Next(_shown(member, Phase.FAILED, news.failure))
        if news or not sight.stateful:
            return Next(_shown(member, Phase.HIBERNATED, snapshot=news.snapshot if news else None))
        if this_round and member.phase in (Phase.HIBERNATED, Phase.FAILED):
            return Next(member)
    step = Step.HIBERNATE if sight.stateful and not sight.waits else None
    return Next(_shown(member, Phase.HIBERNATING, sight.trouble, instance=sight.instance), step)


def leaving(member: MemberStatus, sight: Sight, *, keeps_state: bool) -> Next:
    step = Step.HIBERNATE if keeps_state else Step.DELETE
    done = sight.news is not None and sight.news.step is step
    if not (sight.present or sight.busy) and (done or (keeps_state and not sight.stateful)):
        return Next(None)
    member = replace(member, forked=member.forked and keeps_state)
    status = _shown(member, Phase.LEAVING, sight.trouble, instance=sight.instance)
    return Next(status, None if sight.waits else step)


def _count_failure(member: MemberStatus, sight: Sight, now: datetime) -> MemberStatus:
    if member.failures and member.failed_under != sight.specs:
        member = replace(member, phase=Phase.PENDING, failures=0, failed_at=None, failed_under="")
    news = sight.news
    if news is None or not news.failure or news.step not in (None, Step.WAKE):
        return member
    lately = member.failed_at and now - member.failed_at < _FORGIVEN_AFTER
    recovered = member.phase is Phase.READY and not lately
    return replace(
        member,
        phase=Phase.FAILED,
        message=news.failure,
        failures=1 if recovered else member.failures + 1,
        failed_at=now,
        failed_under=sight.specs,
    )


def _shown(
    member: MemberStatus,
    phase: Phase,
    message: str = "",
    *,
    instance: str | None = None,
    snapshot: str | None = None,
) -> MemberStatus:
    message = message[:_MAX_MESSAGE_CHARS]
    if (phase, message, instance, snapshot) == (
        member.phase,
        member.message,
        member.instance,
        member.snapshot,
    ):
        return member
    return replace(member, phase=phase, message=message, instance=instance, snapshot=snapshot)
