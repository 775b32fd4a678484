"""Gives each instance a copy of its code that is all its own, quickly."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections import OrderedDict
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from hotseat.agent.archives import Archives
from hotseat.agent.assignment import download_name
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Code
from hotseat.reconcile.tasks import Tasks
from hotseat.snapshots.code_unpack import unpack
from hotseat.snapshots.folders import copy_tree, remove_tree
from hotseat.snapshots.vault import RegistrySite
from hotseat.wire.agent_calls import RegistryAccess

# Up to this, copying on the spot is quicker than handing the work to a thread.
_SMALL_FILES = 8
_SMALL_BYTES = 32 * 1024
_TREES_WITH_SPARES = 16
_SPARES_PER_TREE = 2

# An archive's sha256 and, for a download, the name it has if it is a single file.
_Source = tuple[str, str | None]
# `code.oci` and `code.sha256`.
_Artifact = tuple[str | None, str | None]
_T = TypeVar("_T")


@dataclass(eq=False)
class _Tree:
    """Unpacked code. `home` holds the `original` and all that is derived from it."""

    home: Path
    original: str
    small: bool
    uncompiled: bool
    stocking: bool = False


class CodeStore:
    """Without isolation only a copy keeps one tenant's write from another. Large code is compiled
    once and copied ahead of time, so that a claim merely renames its top level."""

    def __init__(self, folder: Path, registry: RegistrySite | None = None) -> None:
        self._registry = registry
        self.archives = Archives(folder / "archives")
        # Only the archives are written durably, so what an earlier run unpacked is not believed.
        (folder / "unpacked").mkdir(exist_ok=True)
        self._leftovers = list((folder / "unpacked").iterdir())
        self._scratch = tempfile.mkdtemp(dir=folder / "unpacked")
        self._trees: dict[_Source, asyncio.Task[_Tree]] = {}
        # By URL too: one that hangs or fails must not hold up another that has the same bytes.
        self._downloads: dict[tuple[str, str], asyncio.Task[None]] = {}
        # Each gives its archive's sha256, which a digest fixes for good.
        self._pulls: dict[_Artifact, asyncio.Task[str]] = {}
        self._spares: OrderedDict[_Tree, list[str]] = OrderedDict()
        # The default thread pool is shared with claims, which must not wait behind this work.
        self._unpacking = asyncio.Semaphore(2)
        self._stocking = asyncio.Semaphore(1)
        self._tasks = Tasks()

    async def prepare(self, code: Code) -> None:
        """Fetch, verify and unpack, once. Raises HotseatError."""
        if code.inline is None:
            await self._tree(code)

    async def place(self, code: Code, target: str) -> None:
        """Fill an empty folder with the code. Raises HotseatError or OSError."""
        if code.inline is not None:
            Path(target, "main.py").write_bytes(code.inline.encode())
            return
        tree = await self._tree(code)
        if tree.small:
            copy_tree(tree.original, target)
            return
        if self._spares.get(tree):
            _move_entries(self._spares[tree].pop(), target)
        else:
            await asyncio.to_thread(copy_tree, tree.original, target)
        self._restock(tree)

    async def sweep(self, in_use: Iterable[Code]) -> None:
        """Remove all other code."""
        codes = list(in_use)
        artifacts = {(code.oci, code.sha256) for code in codes}
        sources = {_source(code) for code in codes if not code.oci}
        for artifact, pull in list(self._pulls.items()):
            if pull.done() and artifact in artifacts:
                sources.add((pull.result(), None))
            elif pull.done():
                del self._pulls[artifact]
        doomed, self._leftovers = self._leftovers, []
        for source, task in list(self._trees.items()):
            if source not in sources and task.done() and not task.result().stocking:
                tree = self._trees.pop(source).result()
                self._spares.pop(tree, None)
                doomed.append(tree.home)
        for path in doomed:
            await asyncio.to_thread(remove_tree, path)
        await asyncio.to_thread(self.archives.sweep, {sha256 for sha256, _ in sources})

    async def close(self) -> None:
        for task in (*self._downloads.values(), *self._pulls.values(), *self._trees.values()):
            task.cancel()
        await self._tasks.close()
        for path in (*self._leftovers, Path(self._scratch)):
            await asyncio.to_thread(remove_tree, path)

    async def _tree(self, code: Code) -> _Tree:
        source = (await self._pulled(code), None) if code.oci else _source(code)
        if source not in self._trees:
            await self._fetch(code.url, source[0])
        if source not in self._trees:
            self._trees[source] = _shared(self._unpack(source))
        task = self._trees[source]
        return task.result() if task.done() else await asyncio.shield(task)

    async def _fetch(self, url: str | None, sha256: str) -> None:
        if sha256 and self.archives.refresh(sha256):
            return
        if url is None:
            raise HotseatError('its code is not here; upload it with "hotseat apply"')
        if (url, sha256) not in self._downloads:
            self._downloads[url, sha256] = _shared(self._download(url, sha256))
        await asyncio.shield(self._downloads[url, sha256])

    async def _download(self, url: str, sha256: str) -> None:
        try:
            from hotseat.agent.fetching import download

            await download(self.archives, url, sha256)
        except OSError as error:
            raise _unstorable(error) from None
        finally:
            del self._downloads[url, sha256]

    async def _pulled(self, code: Code) -> str:
        artifact = code.oci, code.sha256
        if artifact not in self._pulls:
            self._pulls[artifact] = _shared(self._pull(code))
        pull = self._pulls[artifact]
        return pull.result() if pull.done() else await asyncio.shield(pull)

    async def _pull(self, code: Code) -> str:
        try:
            from hotseat.agent.fetching import pull
            from hotseat.snapshots.code_artifact import reference_of

            host = reference_of(code).host
            site = self._registry
            access = await site.access_to(host) if site else RegistryAccess(host=host)
            return await pull(self.archives, code, access)
        except BaseException as error:
            del self._pulls[code.oci, code.sha256]
            if isinstance(error, OSError):
                raise _unstorable(error) from None
            raise

    async def _unpack(self, source: _Source) -> _Tree:
        sha256, name = source
        try:
            async with self._unpacking:
                tree = await asyncio.to_thread(self._unpack_now, sha256, name)
        except BaseException as error:
            del self._trees[source]
            if isinstance(error, OSError):
                raise _unstorable(error) from None
            raise
        if not tree.small:
            self._restock(tree)
        return tree

    def _unpack_now(self, sha256: str, name: str | None) -> _Tree:
        home = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            original = Path(tempfile.mkdtemp(dir=home))
            archive = self.archives.path(sha256)
            unpack(archive, original, name=name or "main.py", strip_root=name is not None)
            paths = list(original.rglob("*"))
            sizes = (path.lstat().st_size for path in paths)
            small = len(paths) <= _SMALL_FILES and sum(sizes) <= _SMALL_BYTES
        except BaseException:
            remove_tree(home)
            raise
        return _Tree(home, str(original), small, any(path.suffix == ".py" for path in paths))

    def _restock(self, tree: _Tree) -> None:
        self._spares.setdefault(tree, [])
        self._spares.move_to_end(tree)
        if len(self._spares) > _TREES_WITH_SPARES:
            for spare in self._spares.popitem(last=False)[1]:
                self._tasks.start(asyncio.to_thread(remove_tree, Path(spare)))
        if not tree.stocking:
            tree.stocking = True
            self._tasks.start(self._stock(tree))

    async def _stock(self, tree: _Tree) -> None:
        try:
            async with self._stocking:
                if tree.uncompiled and tree in self._spares:
                    tree.uncompiled = False
                    compiled = await asyncio.to_thread(_copy, tree)
                    await _compile(compiled)
                    tree.original = compiled
                while tree in self._spares and len(self._spares[tree]) < _SPARES_PER_TREE:
                    spare = await asyncio.to_thread(_copy, tree)
                    self._spares.get(tree, []).append(spare)
        finally:
            tree.stocking = False


def _shared(work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
    """A task whose failure is no news if all who waited for it have left."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return task


def _unstorable(error: OSError) -> HotseatError:
    return HotseatError(f"the code cannot be stored: {error.strerror}")


def _source(code: Code) -> _Source:
    return code.sha256 or "", download_name(code)


def _copy(tree: _Tree) -> str:
    target = tempfile.mkdtemp(dir=tree.home)
    try:
        copy_tree(tree.original, target)
    except OSError:
        shutil.rmtree(target, ignore_errors=True)
        raise
    return target


async def _compile(folder: str) -> None:
    """Write bytecode that is checked by hash, as copies do not keep their times. An interpreter of
    another version ignores it, and a file that does not compile fails later, at its import."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-m", "compileall", "-qq", "--invalidation-mode", "checked-hash"),
        *("-x", "/node_modules/", folder),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        await process.wait()
    finally:
        if process.returncode is None:
            process.kill()


def _move_entries(source: str, target: str) -> None:
    """The target itself must stay: a jail has mounted it."""
    for name in os.listdir(source):
        os.rename(os.path.join(source, name), os.path.join(target, name))
    os.rmdir(source)
