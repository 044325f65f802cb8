"""What the editor's drop-downs list. A field names its list in `graph.proto`."""

from typing import Any
from zoneinfo import available_timezones

from google.protobuf.message import Message

import ripresa
from ripresa.v1 import admin_service_pb2 as admin
from ripresa.v1.flow_service_pb2 import ListFlowsRequest
from ripresa.v1.webhook_service_pb2 import ListWebhooksRequest

# A longer list is cut. Any name can still be typed.
_MOST = 2_000


async def offered(client: ripresa.AsyncClient, name: str) -> list[str]:
    match name:
        case "members":
            groups = await first_of(client, admin.ListGroupsRequest(page_size=200))
            people = await first_of(client, admin.ListPeopleRequest(page_size=200))
            return [f"group:{each.name}" for each in groups] + [each.name for each in people]
        case "connections" | "agents":
            found = await first_of(client, admin.ListConnectionsRequest(page_size=200))
            is_http = name == "connections"
            return [each.name for each in found if each.origin.startswith("http") == is_http]
        case "flows":
            return [each.name for each in await first_of(client, ListFlowsRequest(page_size=200))]
        case "webhooks":
            found = await first_of(client, ListWebhooksRequest(page_size=200))
            return [each.name for each in found]
        case "methods":
            return ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]
        case "time_zones":
            return sorted(available_timezones() - {"localtime"})
    return []


async def first_of(client: ripresa.AsyncClient, request: Message) -> list[Any]:
    found = []
    async for item in client.each(request):
        found.append(item)
        if len(found) == _MOST:
            break
    return found
