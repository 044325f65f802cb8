from collections.abc import Mapping

from ripresa.names import short_names, word
from ripresa.v1 import webhook_service_pb2 as pb
from ripresa_console.forms import Input
from ripresa_console.page import Page
from ripresa_console.pages.admin.resource import Resource

_SCHEMES = {
    "standard": "Standard Webhooks",
    "github": "GitHub",
    "stripe": "Stripe",
    "slack": "Slack",
    "shopify": "Shopify",
    "token": "Authorization: Bearer",
}


class Webhooks(Resource):
    name = "webhooks"
    listing = pb.ListWebhooksRequest
    saving, removing = pb.SaveWebhookRequest, pb.DeleteWebhookRequest

    async def inputs(self, page: Page, item: pb.Webhook | None) -> list[Input]:
        return [
            self.input(page, "scheme", "choice", _SCHEMES.items(), is_required=True),
            self.input(page, "secret", "secret", is_required=True),
            self.input(page, "second_secret", "secret"),
        ]

    def values(self, page: Page, item: pb.Webhook | None) -> dict[str, str]:
        return {"scheme": word(item, "scheme")} if item else {}

    def request(
        self, name: str, form: Mapping[str, str], item: pb.Webhook | None
    ) -> pb.SaveWebhookRequest:
        # The engine refuses 0, and names the schemes that there are.
        scheme = short_names(pb.WebhookScheme.DESCRIPTOR)[1].get(form["scheme"], 0)
        secrets = filter(None, [form["secret"], form.get("second_secret")])
        return pb.SaveWebhookRequest(
            name=name, scheme=pb.WebhookScheme.ValueType(scheme), secrets=secrets
        )

    def scheme_of(self, webhook: pb.Webhook) -> str:
        return _SCHEMES[word(webhook, "scheme")]
