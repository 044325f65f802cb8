"""Encrypts credentials, and the state of some runs, at rest."""

import base64
import contextlib
import copy
import hmac
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from engine_service.core.faults import Fault
from ripresa.v1.reason_pb2 import Reason

_NONCE_BYTES = 12
_KEY_BYTES = 32


class KeyMissing(Fault):
    def __init__(self, verb: str) -> None:
        message = f"no key in RIPRESA_SECRET_KEYS can {verb} the connection's credentials"
        super().__init__(Reason.REASON_SECRET_KEY_MISSING, message)


def new_key() -> str:
    return base64.urlsafe_b64encode(os.urandom(_KEY_BYTES)).decode()


class Vault:
    """The first key encrypts and any decrypts, so a key can be replaced with no downtime."""

    def __init__(self, keys: Sequence[str]) -> None:
        """Raises `ValueError` for what is not a key."""
        decoded = [base64.urlsafe_b64decode(key) for key in keys]
        if any(len(key) != _KEY_BYTES for key in decoded):
            raise ValueError(f"a key is {_KEY_BYTES} bytes")
        self._keys, self.has_key = decoded, bool(decoded)
        # Names for the keys that give nothing away, so that a row can say which one it needs.
        self.key_ids = [hmac.digest(key, b"key id", "sha256")[:8].hex() for key in decoded]

    def derived(self, purpose: bytes) -> "Vault":
        """One whose keys are made from these, for this purpose alone."""
        other = copy.copy(self)
        other._keys = [hmac.digest(key, purpose, "sha256") for key in self._keys]
        return other

    def seal(self, secret: bytes, owner: bytes) -> bytes:
        """It opens only for the same `owner`, so a row cannot be pointed at another server."""
        if not self.has_key:
            raise KeyMissing("encrypt")
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self._keys[0]).encrypt(nonce, secret, owner)

    def open(self, sealed: bytes, owner: bytes) -> bytes:
        for cipher in map(AESGCM, self._keys):
            with contextlib.suppress(InvalidTag):
                return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], owner)
        raise KeyMissing("decrypt")


NO_KEYS = Vault(())
