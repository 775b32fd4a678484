"""What a log line is about, for `extra=`. The JSON format gives each field a key of its own."""

from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import Event

Extra = dict[str, dict[str, object]]

_OF_EVENTS = ("namespace", "pool", "function", "tenant", "instance", "group", "reason")


def fields(**named: object) -> Extra:
    return {"fields": {name: value for name, value in named.items() if value is not None}}


def about(subject: Key | SeatKey | Event) -> Extra:
    """A plain key is a function's."""
    if isinstance(subject, Event):
        return fields(**{name: getattr(subject, name) for name in _OF_EVENTS})
    function, tenant = subject if isinstance(subject, SeatKey) else (subject, None)
    return fields(namespace=function.namespace, function=function.name, tenant=tenant)
