"""`examples/checkout.yaml` from end to end: Stripe's signature, the console, and a Python agent."""

import subprocess
import sys

from ripresa.files.flow import FlowFile
from tests.support.flows import output
from tests.support.rig import clean_environment
from tests.support.senders import deliver, save_webhook
from tests.support.shell import ROOT


def test_a_payment_is_reserved_and_shipped_in_whichever_order_its_events_come(site, api):
    url = save_webhook(api, "stripe", name="stripe")
    api.manage("SaveConnection", name="warehouse", origin="pull://")
    api.save(FlowFile.read(ROOT / "examples/checkout.yaml").graph)

    def stripe_says(what, payment):
        event = {"id": f"evt_{what}_{payment}", "type": f"payment_intent.{what}"}
        event["data"] = {"object": {"id": payment, "amount_received": 4200 * (what == "succeeded")}}
        assert deliver(url, "stripe", event) == (200, "accepted")

    token = api.manage("CreateToken", agent="warehouse").secret
    environment = clean_environment(address=site.rig.engines[0].address, token=token)
    command = [sys.executable, ROOT / "examples/warehouse.py"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as agent:
        try:
            stripe_says("created", "pi_1")
            api.when(*api.list_runs(key="pi_1"), lambda run: run.waiting.node_id == "payment")
            stripe_says("succeeded", "pi_1")
            stripe_says("succeeded", "pi_2")
            stripe_says("created", "pi_2")
            assert {run.key: output(api.wait(run)) for run in api.list_runs()} == {
                key: {"parcel": f"parcel-{key}", "cents": 4200} for key in ("pi_1", "pi_2")
            }
        finally:
            agent.terminate()
