"""The agent of `checkout.yaml`: a pretend warehouse that keeps its orders in memory.

ripresa admin save-connection warehouse pull://
RIPRESA_TOKEN=$(ripresa admin add-token --agent warehouse) python examples/warehouse.py
"""

import ripresa

agent = ripresa.Agent()
# By payment. So a command that is handed out twice does its work once.
reserved: set[str] = set()


@agent.command
async def reserve(payment: str) -> None:
    reserved.add(payment)


@agent.command
async def release(payment: str) -> None:
    reserved.discard(payment)


@agent.command
async def ship(payment: str) -> dict[str, str]:
    if payment not in reserved:
        raise ripresa.Refuse(f"nothing is reserved for {payment}")
    return {"parcel": f"parcel-{payment}"}


if __name__ == "__main__":
    print("waiting for commands; Ctrl-C stops", flush=True)
    agent.serve()
