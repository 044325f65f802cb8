"""An HTTP server that answers as a test tells it, and remembers every call."""

import contextlib
import json
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import until

HANG_UP = object()


@dataclass
class Answer:
    status: int = 200
    body: object = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    # The answer waits for this.
    gate: threading.Event | None = None


@dataclass
class Call:
    method: str
    target: str
    headers: dict
    body: bytes
    time: float

    @property
    def key(self):
        return self.headers["idempotency-key"]


class Endpoint:
    """Gives its answers in turn, the last one repeating. One may be a function of the call."""

    def __init__(self, url, answers):
        self.url = url
        self.answers = answers or [Answer()]
        self.calls = []

    def called(self, times=1):
        until(lambda: len(self.calls) >= times)
        return self.calls[times - 1]


class Mock(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.origin = f"http://{host}:{self.server_port}"
        self.endpoints = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def endpoint(self, *answers):
        name = uuid.uuid4().hex
        self.endpoints[name] = Endpoint(f"{self.origin}/{name}", answers)
        return self.endpoints[name]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.command, self.path, headers, body, time.monotonic())
        endpoint = self.server.endpoints[self.path[1:33]]
        answer = endpoint.answers[min(len(endpoint.calls), len(endpoint.answers) - 1)]
        endpoint.calls.append(call)
        answer = answer(call) if callable(answer) else answer
        if answer is HANG_UP:
            self.close_connection = True
            return
        if answer.gate:
            answer.gate.wait(60)
        content = (
            answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        )
        headers = {"content-type": "application/json", "content-length": len(content)}
        with contextlib.suppress(OSError):
            self.send_response(answer.status)
            for name, value in (headers | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
