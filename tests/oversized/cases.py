"""Each case raises the product's refusal, or returns its words."""

import asyncio
import gzip
import io
import itertools
import lzma
import os
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import zstandard
from fuzzing.archives import member, tar_of
from fuzzing.wiring import Wiring

from harness.workspaces import MIB, MemoryBlobs, Seat
from hotseat.backends.local.env_sources import read_env
from hotseat.client.sources import open_source
from hotseat.model.functions import EnvSource
from hotseat.model.manifest import read, read_paths
from hotseat.replay.lines import Lines
from hotseat.runtime.sandbox.calls import Call, Refusal
from hotseat.snapshots import code_pack
from hotseat.snapshots.code_unpack import unpack
from hotseat.snapshots.memory import layers as memory
from hotseat.snapshots.workspace import format
from hotseat.snapshots.workspace.importing import import_tar

GIB = 1024 * MIB


class Case(NamedTuple):
    give: Callable
    refusal: str
    spare_mib: int


CASES = {}


def refused(refusal, spare_mib=64):
    def register(give):
        CASES[give.__name__] = Case(give, refusal, spare_mib)

    return register


def _endless(piece, most_bytes):
    for _ in range(most_bytes // len(piece)):
        yield piece
    raise AssertionError(f"read more than {most_bytes:,} bytes")


def _huge(path, start=b""):
    path.write_bytes(start)
    os.truncate(path, 100 * GIB)
    return path


def _declaring(size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo("a")
    header.size, header.type = size, kind
    return header.tobuf(tarfile.GNU_FORMAT)


# The proxy


def _asked(start, piece, *, answer=None):
    with Wiring() as wired:
        wired.send(sender := wired.caller, start)
        if answer:
            wired.send(sender := wired.forwarded[0][1], answer)
        pieces = _endless(piece, 66 * 1024)
        while not wired.caller.transport.written:
            wired.send(sender, next(pieces))
        return wired.caller.transport.written.decode()


_CHUNKED = b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
_HEADERS = b"A: b\r\n" * 100


@refused("431 .*head is longer than 64 KiB")
def a_requests_head(folder):
    return _asked(b"GET / HTTP/1.1\r\n", _HEADERS)


@refused("400 .*trailers are longer than 64 KiB")
def a_requests_trailers(folder):
    return _asked(_CHUNKED + b"0\r\n", _HEADERS)


@refused("400 .*size line is longer than 1 KiB")
def a_chunks_size(folder):
    return _asked(_CHUNKED, b"0" * 100)


@refused("502 ")
def a_responses_head(folder):
    return _asked(b"GET / HTTP/1.0\r\n\r\n", _HEADERS, answer=b"HTTP/1.1 200 OK\r\n")


# Manifests


@refused("limit of 4 MiB for a manifest")
def a_manifests_size(folder):
    read_paths([_huge(folder / "app.yaml")])


@refused("limit of 32 levels")
def a_manifests_depth_in_json(folder):
    read(b"[" * 4 * MIB, "app.json", None)


@refused("limit of 32 levels")
def a_manifests_depth_in_yaml(folder):
    read(b"- " * 2 * MIB, "app.yaml", None)


@refused("limit of 4 MiB with aliases expanded")
def a_manifests_aliases(folder):
    lines = (f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 100}]\n" for n in range(20))
    read(f"x-0: &a0 a\n{''.join(lines)}".encode(), "app.yaml", None)


@refused("limit of 4 MiB with aliases expanded")
def a_manifests_merges(folder):
    keys = ", ".join(f"k{n}: v" for n in range(1000))
    read(f"x-a: &a {{{keys}}}\nx-b: [{'{<<: *a}, ' * 100_000}]".encode(), "app.yaml", None)


@refused("larger than 1 MiB")
def an_env_file(folder):
    read_env([EnvSource(file=str(_huge(folder / ".env")))])


# Code


def _unpack(folder, parts, *, may_write=False):
    with gzip.open(archive := folder / "archive", "wb", compresslevel=1) as file:
        file.writelines(parts)
    _unpack_file(archive, may_write=may_write)


def _unpack_file(archive, data=None, *, may_write=False):
    if data:
        archive.write_bytes(data)
    (code := archive.parent / "code").mkdir()
    try:
        unpack(archive, code, name="main.py", strip_root=False)
    finally:
        assert may_write or not os.listdir(code)


@refused("limit of 512 MiB for code")
def code_to_pack(folder):
    code_pack.pack(_huge(folder / "large"), (), (), io.BytesIO())


@refused("limit of 512 MiB unpacked")
def code_in_one_file(folder):
    _unpack_file(_huge(folder / "archive", b"print()"))


@refused("limit of 512 MiB unpacked")
def code_in_a_tar(folder):
    _unpack_file(_huge(folder / "archive", _declaring(512 * MIB + 1)))


@refused("limit of 512 MiB unpacked")
def code_in_a_sparse_file(folder):
    _unpack(folder, [member("a", **{"GNU.sparse.map": "0,0", "GNU.sparse.size": str(GIB)})])


@refused("limit of 512 MiB unpacked")
def code_in_a_zip(folder):
    with zipfile.ZipFile(folder / "archive", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"")
        archive.getinfo("a").file_size = GIB
    _unpack_file(folder / "archive")


def _zip_end(listing_bytes):
    return struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, listing_bytes, 4, 0)


def _zip_with_a_huge_listing(path):
    with path.open("wb") as file:
        file.write(b"PK\3\4")
        file.seek(4 + GIB)
        file.write(_zip_end(GIB))
    return path


@refused("limit of 200,000 entries")
def a_zips_entries(folder):
    listing = (b"PK\1\2" + bytes(42)) * 300_000
    _unpack_file(folder / "archive", b"PK\3\4" + listing + _zip_end(len(listing)))


@refused("limit of 64 MiB of paths")
def a_zips_list_of_entries(folder):
    _unpack_file(_zip_with_a_huge_listing(folder / "archive"))


@refused("limit of 64 MiB of paths", spare_mib=96)
def the_links_of_code(folder):
    link = b"l %d " + b"a/" * 2040
    _unpack(folder, (tar_of(link % n, tarfile.GNU_FORMAT)[:-512] for n in range(16_500)))


@refused("limit of 100 levels")
def the_levels_of_code(folder):
    _unpack(folder, [member("a/" * 60_000 + "a")])


@refused("a header is too long")
def a_header_in_code(folder):
    _unpack_file(_huge(folder / "archive", _declaring(GIB, tarfile.GNUTYPE_LONGNAME)))


@refused("its end is missing", spare_mib=24)
def global_headers_in_code(folder):
    headers = (tarfile.TarInfo.create_pax_global_header({str(n): "a" * 99_999}) for n in range(400))
    _unpack(folder, (header + member("a") for header in headers), may_write=True)


def _greedy_xz():
    data = bytearray(lzma.compress(member("a") + bytes(1024), preset=0))
    data[16] = 40  # 4 GiB
    data[20:24] = zlib.crc32(data[12:20]).to_bytes(4, "little")
    return data


@refused("needs more than 80 MiB of memory")
def an_xz_dictionary(folder):
    _unpack_file(folder / "archive", _greedy_xz())


# Workspaces and memory


@refused("limit of 1 MiB; delete files, or raise snapshots.maxSize")
def a_workspace_to_save(folder):
    seat = Seat(folder)
    with seat.write("large").open("wb") as file:
        file.writelines([b"a" * MIB] * 80)
    try:
        seat.save(max_bytes=MIB)
    finally:
        assert not seat.blobs.pushed


def _restore(folder, files, workspace_bytes, pack=b""):
    seat, layer = Seat(folder), format.layer_of(format.PACK_TYPE, pack)
    packs, entries = (format.Pack(layer.digest, 0, 100),), (format.Chunk(0, 100, bytes(20)),)
    root = msgspec.json.encode(format.Root(files, workspace_bytes, packs, entries, ()))
    seat.layers = format.layer_of(format.ROOT_TYPE, root), layer
    seat.blobs.blobs = {seat.layers[0].digest: root, layer.digest: pack}
    try:
        seat.restore(max_bytes=10 * GIB)
    finally:
        assert pack or seat.blobs.pulled == [seat.layers[0]]


def _zeros_in_zstd():
    return zstandard.compress(bytes(4 * MIB)) * 10_000


@refused("limit of 10 GiB")
def a_snapshots_size(folder):
    _restore(folder, 1, 10 * GIB + 1)


@refused("limit of 1,000,000 files")
def a_snapshots_files(folder):
    _restore(folder, 1_000_001, 0)


@refused("a pack is longer than its root says")
def a_snapshots_pack(folder):
    _restore(folder, 1, 0, _zeros_in_zstd())


def _import(pieces):
    pieces = itertools.chain(pieces, _endless(bytes(MIB), 20 * MIB))

    async def next_piece():
        return next(pieces)

    asyncio.run(import_tar(next_piece, MemoryBlobs(), max_bytes=10 * GIB))


@refused("limit of 10 GiB")
def an_imports_size(folder):
    _import([_declaring(10 * GIB + 1)])


@refused("limit of 10,000 levels")
def an_imports_levels(folder):
    _import([member("a/" * 1_000_000 + "a")])


@refused("a header is too long")
def an_imports_header(folder):
    _import([_declaring(GIB, tarfile.XHDTYPE)])


@refused("padding at its end is too long")
def an_imports_padding(folder):
    _import([member("a")])


@refused("limit of 10 GiB")
def an_imports_long_paths(folder):
    # One wide character makes Python keep four bytes for each of the others.
    path = b"d " + f"\N{SEAT}{'a' * 250}/".encode() * 100 + b"%d"
    folders = (tar_of(path % n, tarfile.GNU_FORMAT)[:-512] for n in range(600))
    _import(itertools.chain(folders, [_declaring(11 * GIB)]))


def _send(path):
    with open_source(path, None, path.parent / "state", print) as source:
        return f"sent {sum(map(len, source.tar)) // MIB} MiB"


@refused("needs more than 80 MiB of memory")
def an_imports_xz_dictionary(folder):
    (folder / "archive").write_bytes(_greedy_xz())
    _send(folder / "archive")


@refused("limit of 256 MiB")
def an_imported_zips_list_of_entries(folder):
    _send(_zip_with_a_huge_listing(folder / "archive"))


@refused("sent 40 MiB", spare_mib=24)
def an_imported_zip_of_bzip2(folder):
    with (
        zipfile.ZipFile(folder / "archive", "w", zipfile.ZIP_BZIP2, compresslevel=1) as archive,
        archive.open("a", "w") as file,
    ):
        file.writelines([bytes(MIB)] * 40)
    return _send(folder / "archive")


def _pull(folder, files, *parts):
    given = [(memory.ROOT_TYPE, msgspec.json.encode({"files": files}))]
    given += [(memory.PART_TYPE, part) for part in parts]
    layers, blobs = [format.layer_of(*each) for each in given], MemoryBlobs()
    blobs.blobs = {layer.digest: data for layer, (_, data) in zip(layers, given, strict=True)}
    asyncio.run(memory.pull(layers, blobs, os.open(folder, os.O_RDONLY)))


@refused("limit of 20,000 images")
def the_images_of_memory(folder):
    _pull(folder, [(f"a{n}", 0) for n in range(100_000)])


@refused("kept 5 bytes")
def a_layer_of_memory(folder):
    _pull(folder, [("a", 5)], _zeros_in_zstd())
    return f"kept {(folder / 'a').stat().st_size} bytes"


# The rest


@refused("line is longer than 1 MiB")
def a_traces_line(folder):
    list(Lines(io.BytesIO(gzip.compress(b"a" * MIB) * 10_000), "trace"))


@refused("16 MiB")
def a_sandboxs_json_body(folder):
    pieces = _endless(b" " * MIB, 17 * MIB)

    async def receive():
        return {"type": "http.request", "body": next(pieces), "more_body": True}

    try:
        asyncio.run(Call({"headers": []}, receive, None).json())
    except Refusal as refusal:
        return str(refusal)
