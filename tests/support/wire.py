"""The `http` node and its client, against a server that is no more than a socket.

No HTTP library stands between a test and the bytes, in either direction.
"""

import asyncio
import contextlib
import socket
import socketserver
import struct
import threading
import time
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_network

import pytest
import uvloop

from engine_service.core.faults import short_name
from engine_service.core.graph import compile_graph
from engine_service.core.needs import Effect
from engine_service.core.nodes.fields import bare_scope
from engine_service.effects.credentials import Credentials
from engine_service.effects.http import HttpClient
from tests.support.flows import chain, end

# In an answer that is a list of pieces: break the connection, or keep it open in silence.
RESET, SILENCE = object(), object()


def reply(status=200, body=b"", kind="text/plain", *headers, length=True):
    """The bytes of an answer. Each header is a whole line."""
    lines = [f"HTTP/1.1 {status} X", "Connection: close", *headers]
    lines += [f"Content-Type: {kind}"] * bool(kind) + [f"Content-Length: {len(body)}"] * length
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape") + body


def chunked(body, size, kind="text/plain", *headers):
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    return reply(200, chunks, kind, "Transfer-Encoding: chunked", *headers, length=False)


def moved(status, location):
    return reply(status, b"", "", f"Location: {location}")


@dataclass
class Heard:
    method: str
    target: str
    headers: dict
    body: bytes


class Wire(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, tls=None, *, keeps_alive=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.keeps_alive, self.connections, self.ended = keeps_alive, 0, 0
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.will_answer(reply())
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def will_answer(self, *answers):
        """In turn, the last one repeating. Forgets what it has heard."""
        self.answers, self.heard = answers, []

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        self.answer()
        with contextlib.suppress(OSError):
            while self.server.keeps_alive and self.rfile.peek():
                self.answer()
        self.server.ended += 1

    def answer(self):
        method, target, _ = self.rfile.readline().decode("latin-1").split(" ")
        headers = {}
        while line := self.rfile.readline().rstrip(b"\r\n").decode():
            name, _, value = line.partition(": ")
            assert name.lower() not in headers
            headers[name.lower()] = value
        body = self.rfile.read(int(headers.get("content-length", 0)))
        answers, heard = self.server.answers, self.server.heard
        answer = answers[min(len(heard), len(answers) - 1)]
        heard.append(Heard(method, target, headers, body))
        with contextlib.suppress(OSError):
            for number, piece in enumerate(answer if isinstance(answer, list) else [answer]):
                time.sleep(0.02 if number else 0)  # So that each piece is read by itself.
                if piece is RESET:
                    linger = struct.pack("ii", 1, 0)
                    self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                    self.rfile.close()
                    self.connection.close()
                elif piece is SILENCE:
                    self.rfile.read()
                else:
                    self.wfile.write(piece)


def request_of(input=None, reads="status", **fields):
    """What a node with these fields would send, in a flow that reads this part of its output."""
    flow = chain(call={"http": fields}, done=end(f"{{{{ steps.call.{reads} }}}}"))
    return compile_graph(flow).nodes["call"].request(bare_scope(input))


class Caller:
    """Makes single attempts, on an event loop of its own, of the kind that the engine uses."""

    def __enter__(self):
        async def open_client():
            return HttpClient([ip_network("127.0.0.1/32")])

        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._client = self._runner.run(open_client())
        return self

    def __exit__(self, *_):
        self._runner.run(self._client.__aexit__())
        self._runner.close()

    def idle(self, seconds):
        """Lets its event loop go round."""
        self._runner.run(asyncio.sleep(seconds))

    def trust(self, authority):
        authority.configure_trust(self._client.connections.tls)

    def __call__(self, url, input=None, *, credentials=None, seconds=20, **fields):
        request = request_of(input, url=url, **fields)
        effect = Effect(
            request, timedelta(seconds=seconds), "the-key", fields.get("at_most_once", False)
        )
        return self._runner.run(self._client.send(effect, request, Credentials(credentials or {})))


RETRIED, FINAL = True, False


def verdict(fault):
    return short_name(fault.reason), fault.outcome, not fault.final


def cases(*rows):
    """Keeps long replies out of the tests' names."""
    return [pytest.param(*row, id=str(number)) for number, row in enumerate(rows)]
