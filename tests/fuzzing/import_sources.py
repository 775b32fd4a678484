"""A file that `snapshot import` is given: InvalidInput, or a stream for the server to judge."""

import bz2
import gzip
import lzma
import zipfile

import zstandard

from fuzzing import archives, code_archives
from fuzzing.folders import fenced
from hotseat.client.sources import open_source
from hotseat.client.tarring import PIECE_BYTES
from hotseat.model.errors import InvalidInput

WORDS = code_archives.WORDS

_MOST_PIECES = 4


def seeds():
    tar = archives.tar_of(archives.LISTS[0])
    yield from (tar, gzip.compress(tar, mtime=0), bz2.compress(tar), zstandard.compress(tar))
    yield lzma.compress(tar, preset=0)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        yield archives.zip_of(archives.LISTS[0], method)


def run(data):
    with fenced() as folder:
        (path := folder / "given.zip").write_bytes(data)
        try:
            with open_source(path, None, folder / "state", print) as source:
                for _, piece in zip(range(_MOST_PIECES), source.tar, strict=False):
                    assert len(piece) <= 2 * PIECE_BYTES
        except InvalidInput as error:
            assert str(error).isprintable()  # noqa: PT017
            return False
        return True
