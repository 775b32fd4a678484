"""Signs, in a stateful function's code, that it will write where nothing is saved."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hotseat.model.text import quoted
from hotseat.snapshots.code_pack import Entry

_DATABASES = (".db", ".sqlite", ".sqlite3")
_DJANGOS_DEFAULTS = (b"BASE_DIR / 'db.sqlite3'", b'BASE_DIR / "db.sqlite3"')
_MAX_SETTINGS_BYTES = 256 * 1024


def signs(folder: Path, files: Sequence[Entry]) -> Iterator[str]:
    names = [entry.name for entry in files]
    if database := next((name for name in names if name.endswith(_DATABASES)), None):
        yield (
            f"{quoted(database)} is part of its code, so what tenants write to it is not saved; "
            "unless it is only read, list it in code.exclude"
        )
    for name in names:
        if name.endswith("settings.py") and _has_djangos_default(folder / name):
            yield (
                f"{quoted(name)} keeps its database beside the code, where it is not saved; "
                'write Path(os.environ.get("HOTSEAT_WORKSPACE", BASE_DIR)) / "db.sqlite3"'
            )


def _has_djangos_default(settings: Path) -> bool:
    try:
        with settings.open("rb") as file:
            text = file.read(_MAX_SETTINGS_BYTES)
    except OSError:
        return False
    return any(default in text for default in _DJANGOS_DEFAULTS)
