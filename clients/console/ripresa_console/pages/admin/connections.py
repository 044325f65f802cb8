from collections.abc import Mapping

from yarl import URL

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_console.forms import Input
from ripresa_console.page import Page
from ripresa_console.pages.admin.resource import Mistake, Resource

# The kind of each input.
_OAUTH2 = {
    "oauth2_token_url": "name",
    "oauth2_client_id": "name",
    "oauth2_client_secret": "secret",
    "oauth2_scopes": "name",
    "oauth2_parameters": "lines",
    "oauth2_secret_in_body": "check",
}


class Connections(Resource):
    name = "connections"
    listing = pb.ListConnectionsRequest
    saving, removing = pb.SaveConnectionRequest, pb.DeleteConnectionRequest
    folded = _OAUTH2.keys()

    async def inputs(self, page: Page, item: pb.Connection | None) -> list[Input]:
        has_secrets = item and _secrets_of(item)
        return [
            self.input(page, "origin", "name", is_required=True),
            self.input(page, "credentials", "secret_lines"),
            self.input(page, "rate", "name"),
            self.input(page, "concurrency", "name"),
            *(self.input(page, name, kind) for name, kind in _OAUTH2.items()),
            *([self.input(page, "may_drop", "check")] if has_secrets else []),
        ]

    def values(self, page: Page, item: pb.Connection | None) -> dict[str, str]:
        if item is None:
            return {}
        return {
            "origin": item.origin,
            "rate": item.rate,
            "concurrency": str(item.concurrency or ""),
        }

    def request(
        self, name: str, form: Mapping[str, str], item: pb.Connection | None
    ) -> pb.SaveConnectionRequest:
        concurrency = form.get("concurrency") or "0"
        if not (concurrency.isascii() and concurrency.isdigit() and len(concurrency) < 10):
            raise Mistake("concurrency", "not_a_count")
        oauth2 = pb.OAuth2(
            token_url=form.get("oauth2_token_url", ""),
            client_id=form.get("oauth2_client_id", ""),
            client_secret=form.get("oauth2_client_secret", ""),
            scopes=form.get("oauth2_scopes", "").split(),
            parameters=_pairs(form, "oauth2_parameters", "="),
            secret_in_body="oauth2_secret_in_body" in form,
        )
        request = pb.SaveConnectionRequest(
            name=name,
            origin=form["origin"],
            credentials=_pairs(form, "credentials", ":"),
            oauth2=oauth2 if oauth2.ByteSize() else None,
            rate=form.get("rate", ""),
            concurrency=int(concurrency),
        )
        # Saving replaces every secret, and the form cannot come with them filled in.
        lost = _secrets_of(item) - _secrets_of(_as_it_would_be(request)) if item else None
        if lost and "may_drop" not in form:
            raise Mistake("may_drop", "would_drop", secrets=", ".join(sorted(lost)))
        return request


def _pairs(form: Mapping[str, str], field: str, separator: str) -> dict[str, str]:
    """One on each line. A mistake names only the line, which may hold a secret."""
    pairs: dict[str, str] = {}
    for number, line in enumerate(form.get(field, "").splitlines(), 1):
        name, found, value = map(str.strip, line.partition(separator))
        if name and found and name.lower() not in map(str.lower, pairs):
            pairs[name] = value
        elif line.strip():
            raise Mistake(field, "bad_line", number=str(number), separator=separator)
    return pairs


def _secrets_of(connection: pb.Connection) -> set[str]:
    others = {"URL": connection.has_secret_url, "OAuth2": connection.uses_oauth2}
    return {*connection.credential_names, *(name for name, has in others.items() if has)}


def _as_it_would_be(request: pb.SaveConnectionRequest) -> pb.Connection:
    return pb.Connection(
        credential_names=map(str.lower, request.credentials),
        has_secret_url=_has_path_or_query(request.origin),
        uses_oauth2=request.HasField("oauth2"),
    )


def _has_path_or_query(origin: str) -> bool:
    try:
        return URL(origin).raw_path_qs not in ("", "/")
    except ValueError:
        return True  # The engine refuses it and says why, so nothing is lost.
