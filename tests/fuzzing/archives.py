"""Archives for the fuzzer. It cannot guess a checksum, and is slow to find paths that interact, so
a tar's checksums are mended, and an archive may also be given as a list of members."""

import io
import stat
import tarfile
import zipfile

WORDS = [
    *(b"..", b"../", b"./", b"/", b"../victim", b"\nl a ..", b"\nh b a", b"\nd a", b"\nf a/b c"),
    *(b"__MACOSX", b"__init__.py", b"ustar\x0000", b"ustar  \0", b"\x80", b"\xff" * 12, b"7" * 11),
    *(b"path=", b"linkpath=", b"size=", b"mtime=", b"hdrcharset=BINARY", b"1e999990", b"nan", b"-"),
    *(b"GNU.sparse.map=", b"GNU.sparse.size=", b"GNU.sparse.realsize=", b"GNU.sparse.name="),
]
LISTS = [
    b"d r\nf r/a text\nl r/b a\nh r/c r/a\nf r/a again",
    b"f a/b/c text\nl a/l b/c\nl m a/l\nd a/b\nf ./d\nh n m",
]

_TAR_TYPES = {b"d": tarfile.DIRTYPE, b"l": tarfile.SYMTYPE, b"h": tarfile.LNKTYPE}
_TAR_TYPES |= {b"p": tarfile.FIFOTYPE, b"c": tarfile.CHRTYPE}
_ZIP_TYPES = {b"d": stat.S_IFDIR, b"l": stat.S_IFLNK, b"p": stat.S_IFIFO}


def _members(text):
    """Each line has a kind, a name, and the contents or the target."""
    for line in text.split(b"\n")[:50]:
        kind, name, rest = [*line.split(b" ", 2), b"", b""][:3]
        yield kind, name.decode(errors="surrogateescape"), rest


def tar_of(text, format=tarfile.PAX_FORMAT):
    out = b""
    for kind, name, rest in _members(text):
        header = tarfile.TarInfo(name)
        header.type, header.mode = _TAR_TYPES.get(kind, tarfile.REGTYPE), 0o755
        if header.isreg():
            header.size = len(rest)
        else:
            header.linkname, rest = rest.decode(errors="surrogateescape"), b""
        out += header.tobuf(format, "utf-8") + padded(rest)
    return out + bytes(tarfile.BLOCKSIZE)


def zip_of(text, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for kind, name, rest in _members(text):
            header = zipfile.ZipInfo()
            header.filename = name.encode(errors="replace").decode() or "."
            header.external_attr = (_ZIP_TYPES.get(kind, stat.S_IFREG) | 0o644) << 16
            archive.NameToInfo.clear()  # Or it warns of a repeated name.
            archive.writestr(header, rest, method)
    return out.getvalue()


def member(name, data=b"", **extended):
    header = tarfile.TarInfo(name)
    header.size, header.pax_headers = len(data), extended
    return header.tobuf(tarfile.PAX_FORMAT) + padded(data)


def padded(data):
    return data + bytes(-len(data) % tarfile.BLOCKSIZE)


def tars():
    end = bytes(tarfile.BLOCKSIZE)
    sparse = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "9000"}
    yield tar_of(LISTS[0])
    yield tar_of(b"f %b text\nl b %b" % (b"a" * 120, b"a" * 120), tarfile.GNU_FORMAT)
    yield member("a", b"text", mtime="1700000000.123456789", path="é/b", size="4") + end
    yield member("a", padded(b"2\n0\n2\n8192\n2\n") + b"text", **sparse) + end
    yield member("a", b"text", **{"GNU.sparse.map": "0,2,10,2", "GNU.sparse.size": "20"}) + end
    yield tarfile.TarInfo.create_pax_global_header({"comment": "a"}) + member("a") + end


def mended(data):
    tar = bytearray(data)
    for at in range(0, len(tar) - tarfile.BLOCKSIZE + 1, tarfile.BLOCKSIZE):
        if tar[at + 257 : at + 262] == b"ustar":
            tar[at + 148 : at + 156] = b" " * 8
            tar[at + 148 : at + 155] = b"%06o\0" % sum(tar[at : at + tarfile.BLOCKSIZE])
    return bytes(tar)
