"""oauthlib's server for the client credentials grant, and an API that wants its tokens."""

import base64
import time
from types import SimpleNamespace
from urllib.parse import unquote_plus

from oauthlib.oauth2 import BackendApplicationServer, RequestValidator

from tests.support.mock import Answer

CLIENT_ID, CLIENT_SECRET = "shop:eu", "c1ient s3cret+&="


class TokenServer(RequestValidator):
    def __init__(self, mock, seconds=3600):
        # By token, when it expires.
        self.tokens = {}
        self._server = BackendApplicationServer(self, token_expires_in=seconds)
        self.issuer, self.api = mock.endpoint(self._issue), mock.endpoint(self._serve)

    def settings(self, **changes):
        usual = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "scopes": ["read", "pay"]}
        return {"token_url": self.issuer.url, **usual, **changes}

    def _issue(self, call):
        headers, body, status = self._server.create_token_response(*_as_request(call))
        return Answer(status, body.encode(), {k.lower(): v for k, v in headers.items()})

    def _serve(self, call):
        is_valid, _ = self._server.verify_request(*_as_request(call), scopes=["pay"])
        return Answer(200 if is_valid else 401, {"you_sent": call.headers["authorization"]})

    def authenticate_client(self, request):
        login = [request.client_id, request.client_secret]
        if basic := request.headers.get("authorization"):
            login = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":")
            login = list(map(unquote_plus, login))
        request.client = SimpleNamespace(client_id=login[0])
        return login == [CLIENT_ID, CLIENT_SECRET]

    def validate_grant_type(self, client_id, grant_type, *_):
        return grant_type == "client_credentials"

    def validate_scopes(self, client_id, scopes, *_):
        return scopes == ["read", "pay"]

    def save_bearer_token(self, token, *_):
        self.tokens[token["access_token"]] = time.monotonic() + token["expires_in"]

    def validate_bearer_token(self, token, *_):
        return time.monotonic() < self.tokens.get(token, 0)


def _as_request(call):
    return f"https://loopback{call.target}", call.method, call.body.decode(), call.headers
