"""The shop that the demo's flow calls. Its payments are busy the first time they are asked."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

_PRICES = {"desk": 640, "lamp": 45}


class Call(NamedTuple):
    path: str
    key: str
    status: int


class Shop(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls: list[Call] = []

    def answer(self, path: str, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        if path == "/reservations":
            return 201, {"price": _PRICES[body["sku"]] * body["quantity"]}
        if path == "/shipments":
            return 201, {"tracking": f"TRK-{body['order']}"}
        asked_before = any(call.path == path for call in self.calls)
        return (201, {"charged": body["amount"]}) if asked_before else (503, {"error": "busy"})


class _Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, reply = self.server.answer(self.path, request)
        self.server.calls.append(Call(self.path, self.headers["idempotency-key"], status))
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
