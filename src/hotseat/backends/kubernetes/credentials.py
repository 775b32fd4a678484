"""Where the API server is, and how to prove who we are, as both change over time."""

import asyncio
import base64
import contextlib
import math
import os
import ssl
import tempfile
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from time import monotonic

import msgspec
import yaml

from hotseat.model.declared import Value
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.values import now

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_REREAD_SECONDS = 60
_PLUGIN_SECONDS = 30


@dataclass(frozen=True)
class Plugin:
    """A program that prints an ExecCredential."""

    api_version: str
    command: tuple[str, ...]
    env: dict[str, str]


@dataclass(frozen=True)
class Access:
    """A Path is read again from time to time; bytes are the thing itself."""

    server: str
    authority: Path | bytes | None = None
    insecure: bool = False
    token: Path | bytes | None = field(default=None, repr=False)
    certificate: Path | bytes | None = None
    key: Path | bytes | None = field(default=None, repr=False)
    plugin: Plugin | None = None


@dataclass(frozen=True)
class Identity:
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext


class _Issued(Value, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Value, frozen=True):
    status: _Issued


def find_access(kubeconfig: Path | None) -> Access:
    """From this file, else from the pod's service account. Never from an ambient file."""
    if kubeconfig is not None:
        return _from_kubeconfig(kubeconfig)
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host or not (SERVICE_ACCOUNT / "token").exists():
        raise InvalidInput("this is not a pod with a service account; give --kubeconfig FILE")
    host = f"[{host}]" if ":" in host else host
    return Access(
        server=f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
        authority=SERVICE_ACCOUNT / "ca.crt",
        token=SERVICE_ACCOUNT / "token",
    )


def _from_kubeconfig(path: Path) -> Access:
    # It brings a whole HTTP library with it, which a controller in a pod need not wait for.
    from lightkube import ConfigError, KubeConfig
    from lightkube.config.models import User

    def source(file: str | None, data: str | None) -> Path | bytes | None:
        return base64.b64decode(data) if data else folder / file if file else None

    folder = path.expanduser().absolute().parent
    try:
        config = KubeConfig.from_file(path).get()
        assert config is not None
        cluster, user = config.cluster, config.user or User()
        if user.auth_provider or user.username:
            raise ConfigError("auth-provider and passwords are not supported; use exec or a token")
        plugin = None
        if run := user.exec:
            program = str(folder / run.command) if "/" in run.command else run.command
            env = {variable.name: variable.value for variable in run.env or ()}
            plugin = Plugin(run.apiVersion, (program, *(run.args or ())), env)
        return Access(
            server=cluster.server.rstrip("/"),
            authority=source(cluster.certificate_auth, cluster.certificate_auth_data),
            insecure=cluster.insecure,
            token=source(user.token_file, None) or (user.token or "").encode(),
            certificate=source(user.client_cert, user.client_cert_data),
            key=source(user.client_key, user.client_key_data),
            plugin=plugin,
        )
    except (ConfigError, OSError, ValueError) as error:
        raise InvalidInput(f"{path} cannot be used as a kubeconfig: {error}") from None
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        # A parser's message would quote the file, and so perhaps a token.
        cure = 'write one with "kubectl config view --minify --raw"'
        raise InvalidInput(f"{path} is not a complete kubeconfig; {cure}") from None


class Credentials:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._identity: Identity | None = None
        self._good_until = -math.inf
        self._tls: dict[tuple[bytes, ...], ssl.SSLContext] = {}
        self._renewing = asyncio.Lock()

    async def current(self) -> Identity:
        if self._identity is None or monotonic() >= self._good_until:
            async with self._renewing:
                if self._identity is None or monotonic() >= self._good_until:
                    self._identity = await self._renew()
        return self._identity

    def refused(self, identity: Identity) -> None:
        """The server answered 401. Many refusals of one identity cause one renewal."""
        if identity is self._identity:
            self._good_until = -math.inf

    async def _renew(self) -> Identity:
        access, seconds = self._access, float(_REREAD_SECONDS)
        if access.plugin:
            issued = await _run(access.plugin)
            access = replace(
                access,
                token=issued.token.encode(),
                certificate=issued.client_certificate_data.encode() or access.certificate,
                key=issued.client_key_data.encode() or access.key,
            )
            expiry = issued.expiration_timestamp
            seconds = max(1, (expiry - now()).total_seconds() * 0.9) if expiry else math.inf
        try:
            token = _content(access.token).decode().strip()
            tls = self._context(access)
        except (OSError, ValueError) as error:
            if self._identity is None:
                raise HotseatError(f"the Kubernetes credentials cannot be read: {error}") from None
            # Files are caught half replaced, and what they held before may still be good.
            self._good_until = monotonic() + 1
            return self._identity
        self._good_until = monotonic() + seconds
        return Identity({"Authorization": f"Bearer {token}"} if token else {}, tls)

    def _context(self, access: Access) -> ssl.SSLContext:
        """The same object while nothing changes, since connections are pooled by it."""
        parts = tuple(map(_content, (access.authority, access.certificate, access.key)))
        if parts not in self._tls:
            authority, certificate, key = parts
            context = ssl.create_default_context(cadata=authority.decode() or None)
            # Python 3.13 asks for extensions that many clusters' own authorities lack.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if access.insecure:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            if certificate:
                with tempfile.NamedTemporaryFile() as file:
                    file.write(certificate + b"\n" + key)
                    file.flush()
                    context.load_cert_chain(file.name)
            self._tls = {parts: context}
        return self._tls[parts]


def _content(source: Path | bytes | None) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source or b""


async def _run(plugin: Plugin) -> _Issued:
    name = f"the kubeconfig's credential plugin {plugin.command[0]}"
    request = {
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": False},
    }
    info = {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()}
    try:
        process = await asyncio.create_subprocess_exec(
            *plugin.command,
            env={**os.environ, **plugin.env, **info},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise HotseatError(f"{name} cannot be run: {error.strerror}") from None
    try:
        output, complaint = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
    except TimeoutError:
        raise HotseatError(f"{name} did not end within {_PLUGIN_SECONDS} s") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise HotseatError(f"{name} failed: {complaint[-1000:].decode(errors='replace').strip()}")
    try:
        return msgspec.json.decode(output, type=_ExecCredential).status
    except msgspec.DecodeError as error:
        raise HotseatError(f"{name} printed no ExecCredential: {error}") from None
