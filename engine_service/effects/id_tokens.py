"""Verifies an ID token, as section 3.1.3.7 of OpenID Connect Core asks."""

import re
from typing import Any, NamedTuple

from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from engine_service.core.faults import Fault
from ripresa.text import clip, safe
from ripresa.v1.reason_pb2 import Reason

SUBJECT = re.compile(r"[ -~]{1,255}")

# Only those with a public key. That leaves out `none`, and a signature that is made with the
# client's secret, or with a public key as if it were one.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ALGORITHMS += ["Ed25519", "EdDSA"]
# RFC 7515 has unknown header parameters ignored, unless `crit` names them.
_SIGNATURES = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
# The library's 512 bytes are too few for a header that holds certificates.
_SIGNATURES.max_header_length = 32_768
# How far the provider's clock may be from ours.
_LEEWAY_SECONDS = 60


class Account(NamedTuple):
    """Whom the provider vouches for."""

    issuer: str
    subject: str
    # Only to show, so that people can tell their accounts apart. It proves nothing.
    email: str


def verify(id_token: str, keys: KeySet, *, issuer: str, client_id: str, nonce: str) -> Account:
    rules = jwt.JWTClaimsRegistry(
        leeway=_LEEWAY_SECONDS,
        iss={"essential": True, "value": issuer},
        sub={"essential": True},
        aud={"essential": True, "value": client_id},
        exp={"essential": True},
        iat={"essential": True},
    )
    try:
        claims = jwt.decode(id_token, keys, registry=_SIGNATURES).claims
        rules.validate(claims)
    except (JoseError, ValueError, TypeError) as error:
        raise _refused(safe(clip(str(error).rstrip(": "), 200))) from None
    if claims.get("nonce") != nonce:
        raise _refused("its `nonce` is not that of this sign-in")
    if _party(claims) != client_id:
        raise _refused("its `azp` does not name this client")
    if not SUBJECT.fullmatch(claims["sub"]):
        raise _refused("its `sub` is not up to 255 printable ASCII characters")
    email = claims.get("email")
    is_fit_to_show = isinstance(email, str) and email.isprintable()
    return Account(issuer, claims["sub"], clip(str(email), 254) if is_fit_to_show else "")


def _party(claims: dict[str, Any]) -> object:
    """The client that it was issued to. Where there are several audiences, only `azp` can say."""
    audiences = [claims["aud"]] if isinstance(claims["aud"], str) else claims["aud"]
    return claims.get("azp", audiences[0] if len(audiences) == 1 else None)


def _refused(cause: str) -> Fault:
    return Fault(Reason.REASON_SIGN_IN_REFUSED, f"the provider's ID token is refused: {cause}")
