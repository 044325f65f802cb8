"""What the engine takes from an OpenID Connect provider, and what it refuses."""

import asyncio
import base64
import json
import time
from types import SimpleNamespace

import pytest
from joserfc.jwk import KeySet, OctKey, OKPKey, RSAKey

from engine_service import startup
from engine_service.core.faults import Fault, short_name
from engine_service.effects import id_tokens, openid
from service_common.settings import CannotStart
from tests.support.mock import HANG_UP, Answer
from tests.support.openid import CLIENT_ID, CLIENT_SECRET, Provider, new_key, sign, usual_claims

ISSUER = "https://login.example.com"
KEY = new_key()


def claims(**changes):
    changed = usual_claims(ISSUER, "u-1", "n-1") | changes
    now = time.time()
    return {
        name: now + value if name in ("exp", "iat", "nbf") and abs(value) < 1e6 else value
        for name, value in changed.items()
        if value is not None
    }


def verify(token, *keys):
    keys = KeySet([new_key(), *(keys or [KEY])])
    return id_tokens.verify(token, keys, issuer=ISSUER, client_id=CLIENT_ID, nonce="n-1")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"aud": [CLIENT_ID]},
        {"aud": ["project", CLIENT_ID], "azp": CLIENT_ID},
        {"exp": -30, "iat": 30, "nbf": 30},
        {"email": ["no", "text"]},
    ],
)
def test_a_good_id_token(changes):
    assert verify(sign(claims(**changes), KEY, vendor="unknown")) == (ISSUER, "u-1", "")


@pytest.mark.parametrize(
    ("claim", "value"),
    [
        *((claim, None) for claim in ("iss", "sub", "aud", "exp", "iat", "nonce")),
        ("iss", f"{ISSUER}/"),
        ("iss", [ISSUER]),
        ("aud", "another"),
        ("aud", f"{CLIENT_ID}-too"),
        ("aud", []),
        ("azp", "another"),
        ("exp", -90),
        ("iat", 90),
        ("nbf", 90),
        ("nonce", "n-2"),
        ("nonce", ["n-1"]),
        ("sub", ""),
        ("sub", 7),
        ("sub", "u\0"),
        ("sub", "u" * 256),
    ],
)
def test_a_wrong_claim_is_refused_by_name(claim, value):
    with pytest.raises(Fault, match=f"['`]{claim}['`]|expired_token|(future|not yet valid)$"):
        verify(sign(claims(**{claim: value}), KEY))


def test_of_several_audiences_we_must_be_the_authorised_party():
    with pytest.raises(Fault, match="azp"):
        verify(sign(claims(aud=[CLIENT_ID, "another"]), KEY))


def test_each_family_of_public_key_signatures_is_taken():
    rsa, edwards = RSAKey.generate_key(auto_kid=True), OKPKey.generate_key(auto_kid=True)
    for key, algorithm in [(rsa, "RS256"), (rsa, "PS512"), (edwards, "Ed25519")]:
        assert verify(sign(claims(), key, alg=algorithm), rsa, edwards).subject == "u-1"


def test_a_header_may_hold_the_provider_s_certificates():
    assert verify(sign(claims(), KEY, x5c=["A" * 2_000] * 3)).subject == "u-1"


def unsigned(header):
    parts = (json.dumps(part).encode() for part in (header, claims()))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts) + "."


def test_only_a_signature_by_a_published_key_is_taken():
    shared, stranger = OctKey.generate_key(auto_kid=True), new_key()
    head, _, signature = sign(claims(), KEY).split(".")
    for token in [
        unsigned({"alg": "none", "kid": KEY.kid}),
        unsigned({"alg": "ES256", "kid": KEY.kid}),
        unsigned({"alg": "RS256", "kid": KEY.kid}),
        unsigned({"alg": "ES256", "kid": KEY.kid, "crit": 7}),
        unsigned({"alg": ["ES256"]}),
        unsigned(["alg"]),
        unsigned({}),
        sign(claims(), shared, alg="HS256"),
        sign(claims(), stranger),
        sign(claims(), stranger, kid=KEY.kid, jwk=stranger.as_dict(private=False)),
        f"{head}.{sign(claims(sub='u-2'), KEY).split('.')[1]}.{signature}",
        "a.b.c.d.e",
        "\ud800",
    ]:
        with pytest.raises(Fault, match="ID token is refused"):
            verify(token, KEY, shared)


def sign_in(provider, secret=CLIENT_SECRET, between=lambda: None, **changes):
    """Twice over. Gives the subject, or the reason and the message of the refusal."""

    async def both():
        ours = openid.Registration(provider.issuer, CLIENT_ID, secret, "https://flows/back", "")
        async with openid.Provider(ours) as client:
            for _ in range(2):
                begun = await client.begin(ask_again=False)
                proof = {"nonce": begun.nonce, "code_verifier": begun.code_verifier, "issuer": ""}
                code = provider.authorise(begun.url, "u-1")["code"]
                account = await client.finish(code=code, **proof | changes)
                between()
        return account.subject

    try:
        return asyncio.run(both())
    except Fault as fault:
        return f"{short_name(fault.reason)}: {fault.message}"


@pytest.fixture
def provider(mock):
    return Provider(mock)


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(provider):
    assert sign_in(provider, between=lambda: setattr(provider, "key", new_key())) == "u-1"
    others = {"keys": Answer(body=KeySet([new_key()]).as_dict())}
    assert "invalid_key_id" in sign_in(provider, between=lambda: provider.instead.update(others))


@pytest.mark.parametrize(
    "other", [{"kty": "EC", "crv": "BP-256", "x": "AA", "y": "AA"}, {"kty": "RSA", "x5c": ["AA"]}]
)
def test_a_key_that_cannot_be_read_does_not_spoil_the_others(provider, other):
    provider.instead["keys"] = Answer(body={"keys": [other, provider.key.as_dict(private=False)]})
    assert sign_in(provider) == "u-1"


@pytest.mark.parametrize(
    ("methods", "by_header"),
    [
        ([], True),
        (["client_secret_post", "client_secret_basic"], True),
        (["client_secret_post"], False),
    ],
)
def test_the_client_proves_itself_as_the_provider_asks(provider, methods, by_header):
    provider.discovery["token_endpoint_auth_methods_supported"] = methods
    assert sign_in(provider) == "u-1"
    call = provider.endpoint.calls[1]
    assert ("authorization" in call.headers, b"secret" in call.body) == (by_header, not by_header)


def test_a_public_client_only_names_itself(provider):
    sign_in(provider, secret="")
    call = provider.endpoint.calls[1]
    assert "authorization" not in call.headers
    assert (b"client_id=ripresa" in call.body, b"secret" in call.body) == (True, False)


def test_a_refusal_by_the_provider_is_told_without_the_secret(provider):
    told = sign_in(provider, secret="the-wrong-one")
    assert "invalid_client" in told
    assert "the-wrong-one" not in told
    assert "invalid_grant" in sign_in(provider, code_verifier="v" * 43)


def test_a_code_must_name_our_issuer_if_it_names_one_or_the_provider_always_does(provider):
    assert "`iss`" in sign_in(provider, issuer=ISSUER)
    provider.discovery["authorization_response_iss_parameter_supported"] = True
    assert "`iss`" in sign_in(provider)
    assert sign_in(provider, issuer=provider.issuer) == "u-1"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("issuer", ISSUER),
        ("authorization_endpoint", "javascript:alert(1)"),
        ("jwks_uri", "ftp://127.0.0.1/keys"),
        ("token_endpoint", None),
    ],
)
def test_a_wrong_discovery_document_is_not_followed(provider, field, value):
    provider.discovery[field] = value
    assert sign_in(provider).startswith("provider_unavailable")
    assert len(provider.endpoint.calls) == 1


@pytest.mark.parametrize("step", ["openid-configuration", "token", "keys"])
@pytest.mark.parametrize(
    "answer",
    [
        HANG_UP,
        Answer(503),
        Answer(307, headers={"location": "elsewhere"}),
        Answer(body=b"<html>"),
        Answer(body={"keys": [7], "id_token": 7}),
        Answer(body=b" " * (2 << 20) + b"{}"),
    ],
)
def test_a_provider_that_is_away_or_talks_nonsense(provider, step, answer):
    provider.instead[step] = answer
    assert sign_in(provider).startswith("provider_unavailable: cannot use the provider at http")
    assert provider.endpoint.calls[-1].target.endswith(step)


@pytest.mark.parametrize(
    ("url", "is_good"),
    [
        ("https://login.example.com/realms/acme/", True),
        ("http://localhost:8080", True),
        ("http://[::1]:8080", True),
        ("http://login.example.com", False),
        ("http://localhost@login.example.com", False),
        ("https://login.example.com?tenant=1", False),
        ("https://login.example.com:port", False),
        ("login.example.com", False),
        ("", False),
    ],
)
def test_what_can_be_an_issuer(url, is_good):
    assert openid.is_issuer(url) == is_good


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"oidc_issuer": "http://login.example.com"}, "RIPRESA_OIDC_ISSUER"),
        ({"oidc_client_id": ""}, "RIPRESA_OIDC_CLIENT_ID"),
        ({"console_url": ""}, "RIPRESA_CONSOLE_URL"),
    ],
)
def test_an_engine_does_not_start_with_half_a_provider(changes, told):
    whole = {
        "oidc_issuer": ISSUER,
        "oidc_client_id": "id",
        "oidc_client_secret": "",
        "oidc_name": "",
    }
    whole["console_url"] = "https://flows.example.com/"
    made = startup._registration(SimpleNamespace(**whole))
    assert made.name == "login.example.com"
    assert made.redirect_uri == "https://flows.example.com/sign-in/return"
    with pytest.raises(CannotStart, match=told):
        startup._registration(SimpleNamespace(**whole | changes))
