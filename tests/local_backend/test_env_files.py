import os

import pytest

from hotseat.backends.local.env_sources import read_env
from hotseat.model.errors import StartFailed
from hotseat.model.functions import EnvSource

TEXT = """\
# A comment

PLAIN=café # another
export EXPORTED = spaced
SINGLE='a # $b \\n'
DOUBLE="a\\tb"
LINES="one
two"
EMPTY=
URL=https://example.com/?a=b#c
UNEXPANDED=${PLAIN}"""
MEANT = {
    "PLAIN": "café",
    "EXPORTED": "spaced",
    "SINGLE": "a # $b \\n",
    "DOUBLE": "a\tb",
    "LINES": "one\ntwo",
    "EMPTY": "",
    "URL": "https://example.com/?a=b#c",
    "UNEXPANDED": "${PLAIN}",
}


def read(path):
    return read_env([EnvSource(file=str(path))])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / ".env").write_text(TEXT, encoding, newline=newline)
    assert read(tmp_path / ".env") == MEANT


@pytest.mark.parametrize(
    "line",
    [
        b"hunter2",
        b"KEY: hunter2",
        b"KEY='hunter2",
        b"=hunter2",
        b"'A=B'=hunter2",
        b"KEY=hunter2\0",
        b"KEY=hunter2\xe9",
        "\ufeffKEY=hunter2".encode(),
    ],
)
def test_a_bad_line_is_named_by_its_number_and_never_quoted(tmp_path, line):
    (tmp_path / ".env").write_bytes(b"GOOD=1\n\n" + line + b"\n")

    with pytest.raises(StartFailed, match=r"\.env(:|: line )3: ") as failure:
        read(tmp_path / ".env")

    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (os.mkdir, "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text("#" * 2_000_000), "larger than 1 MiB"),
    ],
)
def test_what_is_no_small_file_is_refused(tmp_path, make, cause):
    make(tmp_path / ".env")
    with pytest.raises(StartFailed, match=cause):
        read(tmp_path / ".env")


def test_a_kubernetes_secret_names_what_to_use_instead():
    with pytest.raises(StartFailed, match="use file or inherit"):
        read_env([EnvSource(secret="acme")])
