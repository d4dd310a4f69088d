"""A web server of a folder."""

import html
import ipaddress
import ssl
import tempfile
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import fsspec

from tests.servers.base import Handler, running


class _Files(Handler):
    def answer(self):
        server, name = self.server, urlsplit(self.path).path
        path = server.folder / unquote(name).lstrip("/")
        if path.is_dir():
            if not name.endswith("/"):
                return 301, {"Location": self.path.replace(name, name + "/", 1)}, b""
            names = ["../", *(quote(child.name) + "/" * child.is_dir() for child in path.iterdir())]
            page = "".join(f'<a href="{html.escape(link)}">link</a>' for link in [*names, "?C=N;O=D"])
            return 200, {"Content-Type": "text/html"}, page.encode()
        return self.file(path)


@contextmanager
def serve_http(folder):
    """Serves the folder as it is at each request, with pages that list folders."""
    with running(_Files, folder) as (server, _):
        yield server


@contextmanager
def serve_https(folder, trusted=True):
    """The same with a new certificate, which fsspec's configuration is told of if it is `trusted`."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate, key = _self_signed()
    with tempfile.TemporaryDirectory() as keys:
        Path(keys, "both.pem").write_bytes(key + certificate)
        tls.load_cert_chain(Path(keys, "both.pem"))
    with running(_Files, folder, tls) as (server, patch):
        if trusted:
            trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            trust.load_verify_locations(cadata=certificate.decode())
            patch.setitem(fsspec.config.conf, "https", {"ssl": trust})
        yield server


def _self_signed():
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    name, day = x509.Name.from_rfc4514_string("CN=loopback"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), secret
