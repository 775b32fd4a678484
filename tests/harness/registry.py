"""Debian's `docker-registry` as a process of the test's own, with no service installed.

with Registry(tmp_path) as registry:
    registry.url      # http://127.0.0.1:PORT/hotseat
"""

import base64
import datetime
import ipaddress
import json
import os
import ssl
import subprocess
import tempfile
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.debian import debian_program
from harness.waiting import until

USER = "tester"
PASSWORD = "open: sesame"
# The registry takes only bcrypt, which the standard library cannot make.
_PASSWORD_HASH = "$2b$04$BjuL6Bds6i5vwzu3Qioj0OXCDFqinCWVKog6EVSnpFevsFOtdkuV."


def registry_binary():
    return debian_program("docker-registry").path


def self_signed(address="127.0.0.1"):
    """A key, and a certificate for this address that is its own authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "hotseat tests")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(names, critical=False)
        .sign(key, hashes.SHA256())
    )
    return key, certificate


def private_pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def docker_config(host, user=USER, password=PASSWORD):
    auth = base64.b64encode(f"{user}:{password}".encode()).decode()
    return json.dumps({"auths": {host: {"auth": auth}}}).encode()


class Registry:
    """`auth` is True for USER and PASSWORD, or the registry's own `auth` settings.

    `host` is ADDRESS:PORT, `ca` the PEM to trust under `tls`, and `docker_config` lets one in.
    """

    def __init__(self, folder, *, auth=False, tls=False, delete=True, address="127.0.0.1", port=0):
        self.folder = folder = Path(tempfile.mkdtemp(prefix="registry-", dir=folder))
        self.ca = None
        config = {
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {
                "filesystem": {"rootdirectory": str(folder / "data")},
                "delete": {"enabled": delete},
            },
            "http": {"addr": f"{address}:{port}", "secret": "tests"},
        }
        if auth is True:
            (folder / "htpasswd").write_text(f"{USER}:{_PASSWORD_HASH}\n")
            auth = {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}
        if auth:
            config["auth"] = auth
        if tls:
            key, certificate = self_signed(address)
            self.ca = certificate.public_bytes(serialization.Encoding.PEM)
            self._pem = folder / "tls.pem"
            self._pem.write_bytes(self.ca + private_pem(key))
            config["http"]["tls"] = {"certificate": str(self._pem), "key": str(self._pem)}
        (folder / "config.json").write_text(json.dumps(config))
        self.start()
        self.host = f"{address}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/hotseat"
        self.docker_config = docker_config(self.host) if auth else None

    def start(self):
        """Also after `close`, with the same data."""
        command = [registry_binary(), "serve", self.folder / "config.json"]
        env = {name: os.environ.get(name, "") for name in ("GOMAXPROCS", "GOGC")}
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        try:
            self.port = until(self._port)
        except BaseException:
            self.close()
            raise

    def _port(self):
        assert self.process.poll() is None, self.log
        sockets = psutil.Process(self.process.pid).net_connections()
        return next((s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN), None)

    @property
    def log(self):
        """Has a line for each request."""
        return (self.folder / "log").read_text()

    def server_context(self):
        """Lets another server on this address use the registry's certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._pem)
        return context

    def close(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
