"""An archive of code: InvalidInput, or plain files and links that stay inside, within the limit."""

import bz2
import gzip
import lzma
import os
import stat
from unittest import mock

from fuzzing import archives
from fuzzing.folders import fenced
from hotseat.model.errors import InvalidInput
from hotseat.snapshots import code_pack
from hotseat.snapshots.code_unpack import unpack

WORDS = [*archives.WORDS, b"PK\x01\x02", b"PK\x03\x04", b"PK\x05\x06", b"PK\x06\x06", b"PK\x06\x07"]

_MAX_BYTES = 1 << 20
_FORMS = (archives.mended, archives.tar_of, archives.zip_of)
_STRIP_ROOT = 0x80


def seeds():
    tar = archives.tar_of(archives.LISTS[0])
    packed = (gzip.compress(tar, mtime=0), bz2.compress(tar), lzma.compress(tar, preset=0))
    for data in (*archives.tars(), *packed, archives.zip_of(archives.LISTS[0]), b"#!/bin/sh\n"):
        yield b"\0" + data
    for form in (1, 2, 1 | _STRIP_ROOT, 2 | _STRIP_ROOT):
        yield from (bytes([form]) + text for text in archives.LISTS[:1])
    yield b"\1f a/b/c text\nl a/l b/c\nl m a/l\nl a/up ..\nh a/n a/l"


def run(data):
    if not data:
        return False
    with fenced() as folder, mock.patch.object(code_pack, "MAX_CODE_BYTES", _MAX_BYTES):
        archive, code = folder / "archive", folder.resolve() / "code"
        archive.write_bytes(_FORMS[data[0] % _STRIP_ROOT % len(_FORMS)](data[1:]))
        code.mkdir()
        try:
            unpack(archive, code, name="main.py", strip_root=data[0] >= _STRIP_ROOT)
        except InvalidInput as error:
            assert str(error).isprintable()  # noqa: PT017
            return False
        finally:
            assert sorted(os.listdir(folder)) == ["archive", "code"]
            assert _checked_bytes(code, code) <= _MAX_BYTES
        return True


def _checked_bytes(folder, code):
    total = 0
    for entry in os.scandir(folder):
        status = entry.stat(follow_symlinks=False)
        if entry.is_symlink():
            assert os.path.commonpath([os.path.realpath(entry), code]) == str(code)
        elif entry.is_dir():
            total += _checked_bytes(entry, code)
        else:
            assert stat.S_ISREG(status.st_mode)
            assert (status.st_mode & 0o7022, status.st_nlink) == (0, 1)
            total += status.st_size
    return total
