"""An authority, and the servers' certificates that it signs."""

import datetime
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.registry import private_pem

_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        self.ca, self.cert, self.key = (
            folder / f"tls-{name}.pem" for name in ("ca", "cert", "key")
        )
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        own = self._begin("authority", self._key, is_ca=True).add_extension(usage, critical=True)
        self.ca.write_bytes(own.sign(self._key, hashes.SHA256()).public_bytes(_PEM))
        self.options = ["--tls-cert", str(self.cert), "--tls-key", str(self.key)]

    def issue(self, name):
        """Replaces the files `cert` and `key`. Returns the certificate as a caller receives it."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([name])
        builder = self._begin("server", key, is_ca=False).add_extension(names, critical=False)
        certificate = builder.sign(self._key, hashes.SHA256())
        self.key.write_bytes(private_pem(key))
        self.cert.write_bytes(certificate.public_bytes(_PEM) + self.ca.read_bytes())
        return certificate.public_bytes(serialization.Encoding.DER)

    def context(self):
        """Believes what this authority has signed, for whatever name."""
        context = ssl.create_default_context(cafile=self.ca)
        context.check_hostname = False
        return context

    def _begin(self, name, key, *, is_ca):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={n}") for n in ("authority", name))
        public, serial = key.public_key(), x509.random_serial_number()
        signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder(issuer, subject, public, serial, now - day, now + day)
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(signed_by, critical=False)
        )
