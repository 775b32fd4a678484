"""Values inside nested JSON, named by dotted paths such as `request.host`."""

from collections.abc import Iterator

_MAX_LISTED_DEPTH = 4


def value_at(value: object, path: str) -> object:
    """None if there is none. Case is ignored, and a key may hold dots of its own."""
    if not isinstance(value, dict):
        return None
    path = path.lower()
    for key, inner in value.items():
        name = key.lower()
        if path == name:
            # Logs give each HTTP header as a list.
            return inner[0] if isinstance(inner, list) and inner else inner
        if path.startswith(f"{name}."):
            found = value_at(inner, path[len(name) + 1 :])
            if found is not None:
                return found
    return None


def paths_of(record: dict[str, object], depth: int = _MAX_LISTED_DEPTH) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and value and depth > 1:
            yield from (f"{key}.{path}" for path in paths_of(value, depth - 1))
        else:
            yield key
