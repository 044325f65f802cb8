"""An agent that speaks just enough HTTP/2 to take a call and then misbehave."""

import socketserver
import threading

_DATA, _HEADERS, _RESET, _SETTINGS = 0, 1, 3, 4
_END_STREAM = _ACK = 1
_END_HEADERS = 4


def _frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def _headers(stream, flags, fields):
    block = b"".join(
        b"\0" + bytes([len(name)]) + name + bytes([len(value)]) + value
        for name, value in fields.items()
    )
    return _frame(_HEADERS, _END_HEADERS | flags, stream, block)


def reset(code):
    return lambda stream: _frame(_RESET, 0, stream, code.to_bytes(4))


def ok(*messages):
    return lambda stream: b"".join(
        [
            _headers(stream, 0, {b":status": b"200", b"content-type": b"application/grpc"}),
            *(_frame(_DATA, 0, stream, len(each).to_bytes(5) + each) for each in messages),
            _headers(stream, _END_STREAM, {b"grpc-status": b"0"}),
        ]
    )


class RawAgent(socketserver.ThreadingTCPServer):
    """Gives its `answers` in turn, the last one repeating. `calls` holds each request's bytes."""

    daemon_threads = True

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"grpc://127.0.0.1:{self.server_address[1]}"
        self.answers, self.calls = answers, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        answers, calls, request = self.server.answers, self.server.calls, b""
        self.rfile.read(len(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"))
        self.wfile.write(_frame(_SETTINGS, 0, 0))
        while head := self.rfile.read(9):
            kind, flags, payload = head[3], head[4], self.rfile.read(int.from_bytes(head[:3]))
            if kind == _SETTINGS and not flags:
                self.wfile.write(_frame(_SETTINGS, _ACK, 0))
            elif kind == _DATA:
                request += payload
                if flags & _END_STREAM:
                    answer = answers[min(len(calls), len(answers) - 1)]
                    calls.append(request[5:])
                    request = b""
                    self.wfile.write(answer(int.from_bytes(head[5:])))
