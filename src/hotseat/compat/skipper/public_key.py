"""Where users find the public half of the key that signs assign calls."""

import asyncio
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from hotseat.backends.protocols import Store
from hotseat.model.errors import HotseatError
from hotseat.model.pools import Pool, Runtime
from hotseat.wire.keyring import Keyring

if TYPE_CHECKING:  # `up` starts without it.
    from hotseat.compat.skipper.tokens import SkipperKey

FILE = "skipper-public-key.pem"
FACT = "skipper-public-key"

_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


def kept_in_folder(
    folder: Path, store: Store, given: "SkipperKey | None", kept: Path, keys: Keyring
) -> Callable[[], "SkipperKey"]:
    """The key, loaded at first use. Its file is there before a skipper pool starts a server.

    `kept` has the derived one from the first rotation on.
    """

    @functools.cache
    def key() -> "SkipperKey":
        from hotseat.compat.skipper.tokens import SkipperKey

        own = given or (
            SkipperKey.given(kept.read_bytes())
            if kept.exists()
            else SkipperKey.derived(keys.signers[-1])
        )
        draft = (folder / FILE).with_suffix(".draft")
        draft.write_text(own.public_pem)
        draft.replace(folder / FILE)
        return own

    def pool_changed(old: Pool | None, new: Pool | None) -> None:
        if new and new.spec.runtime is Runtime.SKIPPER:
            try:
                key()
            except (HotseatError, OSError) as error:
                log.warning("%s cannot be written: %s", folder / FILE, error)

    store.watch(Pool).listen(pool_changed)
    return key


async def publish(store: Store, key: "SkipperKey", *, at_once: bool) -> None:
    """As a fact of the installation: at once, or when there is a skipper pool."""
    wanted = asyncio.Event()
    store.watch(Pool).listen(
        lambda old, new: wanted.set() if new and new.spec.runtime is Runtime.SKIPPER else None
    )
    if not at_once:
        await wanted.wait()
    while True:
        try:
            if (known := await store.recall(FACT)) != key.public_pem:
                await store.remember(FACT, key.public_pem, replacing=known)
            return
        except HotseatError as error:
            log.debug("the fact %s is not stored yet: %s", FACT, error)
        await asyncio.sleep(_RETRY_SECONDS)
