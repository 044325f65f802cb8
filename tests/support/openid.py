"""An OpenID Connect provider that says what a test tells it to. tests/interop has a real one."""

import base64
import hashlib
import secrets
import time
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from joserfc import jws, jwt
from joserfc.jwk import ECKey, KeySet

from tests.support.mock import Answer

CLIENT_ID, CLIENT_SECRET = "ripresa:flows", "c1ient s3cret+&="


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


def sign(claims, key, **header):
    header = {"alg": "ES256", "kid": key.kid} | header
    registry = jws.JWSRegistry(algorithms=[header["alg"]], strict_check_header=False)
    return jwt.encode(header, claims, key, registry=registry)


def usual_claims(issuer, subject, nonce):
    now = int(time.time())
    about = {"iss": issuer, "sub": subject, "aud": CLIENT_ID}
    return about | {"nonce": nonce, "iat": now, "exp": now + 300}


class Provider:
    def __init__(self, mock):
        self.endpoint = mock.endpoint(self._answer)
        self.issuer, self.key, self._codes = self.endpoint.url, new_key(), {}
        self.discovery = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize?tenant=acme",
            "token_endpoint": f"{self.issuer}/token",
            "jwks_uri": f"{self.issuer}/keys",
        }
        # By the last segment of a path, an answer to give instead of the right one.
        self.instead = {}

    def settings(self):
        client = {"oidc_client_id": CLIENT_ID, "oidc_client_secret": CLIENT_SECRET}
        return {"oidc_issuer": self.issuer, "oidc_name": "Acme ID", **client}

    def authorise(self, url, subject, **claims):
        """The query with which a browser that was sent to `url` comes back."""
        asked, code = dict(parse_qsl(urlsplit(url).query)), secrets.token_urlsafe()
        assert (asked["tenant"], asked["client_id"]) == ("acme", CLIENT_ID)
        self._codes[code] = asked, usual_claims(self.issuer, subject, asked["nonce"]) | claims
        return {"code": code, "state": asked["state"]}

    def _answer(self, call):
        if (name := call.target.rpartition("/")[2]) in self.instead:
            return self.instead[name]
        if name == "token":
            return self._redeem(call)
        return Answer(body=KeySet([self.key]).as_dict() if name == "keys" else self.discovery)

    def _redeem(self, call):
        form = dict(parse_qsl(call.body.decode()))
        login = [form.get("client_id"), form.get("client_secret")]
        if basic := call.headers.get("authorization"):
            login = list(map(unquote_plus, base64.b64decode(basic[6:]).decode().split(":")))
        if login != [CLIENT_ID, CLIENT_SECRET]:
            return Answer(401, {"error": "invalid_client", "error_description": str(login)})
        asked, claims = self._codes.pop(form["code"], ({}, {}))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        shown = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
        if shown != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return Answer(400, {"error": "invalid_grant"})
        return Answer(body={"id_token": sign(claims, self.key)})
