from collections.abc import Mapping

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_console.forms import Input
from ripresa_console.page import Page
from ripresa_console.pages.admin.resource import Mistake, Resource
from service_common.connections import dropped_secrets, secrets_of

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
        has_secrets = item and secrets_of(item)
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
        if item and "may_drop" not in form and (lost := dropped_secrets(item, request)):
            raise Mistake("may_drop", "would_drop", secrets=", ".join(lost))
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
