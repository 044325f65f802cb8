"""How a connection to an engine is secured. A token crosses no network in the clear by default."""

import contextlib
import ipaddress
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import grpc


@dataclass(frozen=True)
class Tls:
    """With none of these, loopback is plaintext and any other host needs a public certificate."""

    # PEM files: the authority to trust, and for mutual TLS the caller's own certificate and key.
    ca: str = ""
    certificate: str = ""
    key: str = ""
    # For a network that is secured in some other way.
    plaintext: bool = False

    @classmethod
    def from_environment(cls) -> Self:
        files = (
            os.environ.get(f"RIPRESA_TLS_{name}", "")
            for name in ("CA", "CLIENT_CERT", "CLIENT_KEY")
        )
        ca, certificate, key = files
        return cls(
            ca,
            certificate,
            key,
            os.environ.get("RIPRESA_PLAINTEXT", "").lower() in ("1", "true", "yes"),
        )

    def credentials(self, address: str) -> grpc.ChannelCredentials | None:
        """`None` for plaintext."""
        files = (self.ca, self.key, self.certificate)
        if not any(files) and (self.plaintext or is_loopback(address)):
            return None
        if bool(self.key) != bool(self.certificate):
            raise ValueError("a client certificate and its key go together")
        return grpc.ssl_channel_credentials(
            *(Path(file).read_bytes() if file else None for file in files)
        )


def is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
