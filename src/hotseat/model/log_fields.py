"""What a log line is about. In JSON, each field has a key of its own.

A line gets them from `extra=`: an `event`, or `fields` by their names.
"""

import logging

from hotseat.model.keys import Key, SeatKey

_OF_EVENTS = ("namespace", "pool", "function", "tenant", "instance", "group", "reason")


def about(subject: Key | SeatKey) -> dict[str, object]:
    """An `extra` for a function or a seat."""
    function, tenant = subject if isinstance(subject, SeatKey) else (subject, None)
    fields = {"namespace": function.namespace, "function": function.name, "tenant": tenant}
    return {"fields": fields}


def fields_of(record: logging.LogRecord) -> dict[str, object]:
    fields: dict[str, object] = getattr(record, "fields", {})
    if event := getattr(record, "event", None):
        fields = {name: getattr(event, name, None) for name in _OF_EVENTS}
    return {name: value for name, value in fields.items() if value is not None}
