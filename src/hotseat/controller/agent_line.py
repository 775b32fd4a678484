"""One signed call to a pod's agent."""

import aiohttp
from yarl import URL

from hotseat.model.instances import Instance
from hotseat.wire.keyring import Keyring
from hotseat.wire.tokens import Audience

# Only connecting: how long the work may take is the caller's to say.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=3)
_MAX_ANSWER_BYTES = 64 * 1024


def audience_of(instance: Instance) -> Audience:
    return Audience(*instance.key, instance.uid)


class AgentLine:
    def __init__(self, keys: Keyring) -> None:
        self._keys = keys
        self._session: aiohttp.ClientSession | None = None

    async def post(self, instance: Instance, action: str, body: bytes) -> tuple[int, bytes]:
        """The status and the answer. Raises aiohttp.ClientError or TimeoutError."""
        assert instance.seat is not None
        if self._session is None:
            # An address is seldom called, and then belongs to another pod.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, force_close=True),
                timeout=_TIMEOUT,
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
            )
        host, port = instance.host, instance.agent_port
        url = URL.build(scheme="http", host=host, port=port, path=f"/{action}")
        signer = self._keys.trusted_by(instance.key_id)
        token = signer.sign(action, audience_of(instance), instance.seat, body)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        call = self._session.post(url, data=body, headers=headers, allow_redirects=False)
        async with call as response:
            size = response.content_length
            bounded = size is not None and size <= _MAX_ANSWER_BYTES
            return response.status, await response.read() if bounded else b""

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
