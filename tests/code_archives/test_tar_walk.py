import tarfile

import pytest
from fuzzing.archives import member, padded

from hotseat.snapshots.tar_walk import END_BLOCK, DamagedTar, members


def walked(data):
    pieces = iter([data])
    return [list(each.pieces) for each in members(lambda: next(pieces, b""), 1 << 20)]


def extended(records):
    header = tarfile.TarInfo("extended")
    header.type, header.size = tarfile.XHDTYPE, len(records)
    return header.tobuf(tarfile.USTAR_FORMAT) + padded(records)


def sparse(ranges):
    return member("a", b"text", **{"GNU.sparse.map": ranges, "GNU.sparse.size": "20"})


def test_a_sparse_file_comes_without_its_holes():
    assert walked(sparse("0,2,10,2,20,0") + END_BLOCK) == [[(0, b"te"), (10, b"xt")]]


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (extended(b"1" * 2000), "too many digits"),
        (extended(b"2 " * 100 + b"=\n"), "wrong length"),
        (extended(b"6 a=b\nx"), "something else than records"),
        (extended(b"6 a=b\n" * 6000) * 2, "over 10,000 extended headers"),
        (member("a", size="-512"), "impossible size"),
        (sparse("0,2,1,2"), "map is wrong"),
        (sparse("19,4"), "map is wrong"),
        (sparse("0,2000,"), "invalid literal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_is_costly_or_impossible_is_refused(start, cause):
    with pytest.raises(DamagedTar, match=cause):
        walked(start + member("b") + END_BLOCK)
