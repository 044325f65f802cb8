"""Signs deliveries as each sender does, with the sender's own library where it has one."""

import base64
import hmac
import http.client
import json
import time
import uuid
from datetime import UTC, datetime
from urllib.parse import urlsplit

from ripresa.v1.webhook_service_pb2 import SaveWebhookRequest

SECRET = "whsec_" + base64.b64encode(b"a secret of 24 bytes, ok").decode()


def standard(body, secret, at, id):
    from standardwebhooks import Webhook

    signature = Webhook(secret).sign(id, datetime.fromtimestamp(at, UTC), body.decode())
    return {"webhook-id": id, "webhook-timestamp": str(at), "webhook-signature": signature}


def stripe(body, secret, at, id):
    from stripe import WebhookSignature

    signature = WebhookSignature._compute_signature(f"{at}.{body.decode()}", secret)
    header = f"t={at},v1={signature}"
    assert WebhookSignature.verify_header(body.decode(), header, secret, tolerance=None)
    return {"stripe-signature": header}


def slack(body, secret, at, id):
    from slack_sdk.signature import SignatureVerifier

    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=body)
    return {"x-slack-request-timestamp": str(at), "x-slack-signature": signature}


def github(body, secret, at, id):
    signature = hmac.digest(secret.encode(), body, "sha256").hex()
    return {"x-hub-signature-256": f"sha256={signature}", "x-github-delivery": id}


def shopify(body, secret, at, id):
    signature = base64.b64encode(hmac.digest(secret.encode(), body, "sha256")).decode()
    return {"x-shopify-hmac-sha256": signature, "x-shopify-webhook-id": id}


def token(body, secret, at, id):
    return {"authorization": f"Bearer {secret}", "idempotency-key": id}


SIGNERS = {each.__name__: each for each in (standard, stripe, slack, github, shopify, token)}


def sign(scheme, body, secret=SECRET, age=0, id=None):
    return SIGNERS[scheme](body, secret, int(time.time() - age), id or uuid.uuid4().hex)


def send(url, body, headers, method="POST"):
    """The status and the text of the answer."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request(method, parts.path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def deliver(url, scheme, payload, headers=(), **signing):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    usual = {"content-type": "application/json", **sign(scheme, body, **signing)}
    return send(url, body, usual | dict(headers))


def save_webhook(client, scheme, *secrets, name="psp"):
    """Its URL."""
    scheme = f"WEBHOOK_SCHEME_{scheme.upper()}"
    request = SaveWebhookRequest(name=name, scheme=scheme, secrets=secrets or [SECRET])
    return client.webhooks.SaveWebhook(request).webhook.url
