"""A sender that repeats itself, out of order, to an engine that is killed."""

import random
from concurrent.futures import ThreadPoolExecutor

from tests.support.flows import chain, end, listen, output, trigger
from tests.support.senders import deliver, save_webhook
from tests.support.waiting import until

INVOICES = 60
KEY = "{{ input.invoice }}"


def test_every_invoice_gets_one_run_and_one_signal(rig):
    client = rig.up(claim_seconds=2)
    url = rig.console(webhooks_only="true") + save_webhook(client, "stripe")
    paid = {"event": "psp", "when": "event.type == 'paid'", "key": KEY, "name": "paid"}
    start = trigger(event="psp", when="event.type == 'created'", key=KEY, signals=[paid])
    client.save(chain(start=start, paid=listen("paid"), done=end("{{ steps.paid.invoice }}")))
    events = [(type, n) for n in range(INVOICES) for type in ("created", "paid") * 2]
    # Only a little, so that the events of one invoice often meet.
    chance, statuses = random.Random(7), []
    events.sort(key=lambda event: event[1] + chance.uniform(0, 4))

    def send_until_taken(type, n):
        event = {"id": f"{type}-{n}", "type": type, "invoice": n}
        until(lambda: statuses.append(status := deliver(url, "stripe", event)[0]) or status == 200)

    with ThreadPoolExecutor(16) as senders:
        sent = [senders.submit(send_until_taken, *event) for event in events]
        sent[len(sent) // 3].result()
        rig.engines[0].kill()
        until(lambda: 503 in statuses)
        rig.engines[0].restart()
        for each in sent:
            each.result()
    assert set(statuses) == {200, 503}
    runs = rig.client().list_runs()
    assert sorted((run.key, output(client.wait(run))) for run in runs) == sorted(
        (str(n), n) for n in range(INVOICES)
    )
    assert rig.count("signals") == INVOICES
