"""Stands between a service and PostgreSQL, so that a test can force an interleaving."""

import contextlib
import socket
import threading

from psycopg.conninfo import conninfo_to_dict, make_conninfo

# How the statements look on their way to the database.
COMMIT = b'"number":%d,'
CLAIM = b'"organisation_id":null,"epoch"'
RENEW = b'"epoch":0}'
PICK = b"0:08:00"  # The last of the gaps.
SIGNAL = b'"digest"'
DECIDE = b'"vote_id"'


class Trap:
    """Catches the first message to the database that holds `pattern`."""

    def __init__(self, pattern, action):
        self.pattern = pattern
        self.action = action
        self._caught = threading.Event()
        self._released = threading.Event()
        self._answered = threading.Event()

    def caught(self):
        assert self._caught.wait(30), f"no statement held {self.pattern}"

    def release(self):
        """Lets the message through, and returns once the database has run it."""
        self._released.set()
        assert self._answered.wait(30)


class Proxy:
    def __init__(self, url):
        self._target = "{host}/.s.PGSQL.{port}".format(**conninfo_to_dict(url))
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.url = make_conninfo(url, host="127.0.0.1", port=port, sslmode="disable")
        self._traps, self._lock = [], threading.Lock()
        self._clients = []
        self._is_down = False
        threading.Thread(target=self._accept, daemon=True).start()

    def hold(self, pattern):
        """Delays the statement until it is released."""
        return self._trap(pattern, "hold")

    def strand(self, pattern):
        """Cuts the sender off. The statement still reaches the database, when it is released."""
        return self._trap(pattern, "strand")

    def deafen(self, pattern):
        """Lets the statement through at once, but its sender never hears the answer."""
        self.strand(pattern)._released.set()

    def go_down(self):
        self._is_down = True
        for client in list(self._clients):
            _cut(client)

    def come_back(self):
        self._is_down = False

    def close(self):
        self.go_down()
        _cut(self._listener)
        self._listener.close()

    def _trap(self, pattern, action):
        self._traps.append(trap := Trap(pattern, action))
        return trap

    def _spring(self, data):
        with self._lock:
            if trap := next((each for each in self._traps if each.pattern in data), None):
                self._traps.remove(trap)
            return trap

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        self._clients.append(client)
        with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
            server.connect(self._target)
            sprung = []
            threading.Thread(target=_relay, args=(server, client, sprung), daemon=True).start()
            while not self._is_down and (data := client.recv(1 << 20)):
                if (trap := self._spring(data)) is None:
                    server.sendall(data)
                    continue
                if trap.action == "strand":
                    _cut(client)
                trap._caught.set()
                trap._released.wait(90)
                sprung.append(trap)
                server.sendall(data)
                trap._answered.wait(30)
            _cut(server)
            _cut(client)
        self._clients.remove(client)


def _relay(server, client, sprung):
    with contextlib.suppress(OSError):
        while data := server.recv(1 << 20):
            if sprung and data[-6:-1] == b"Z\0\0\0\5":  # ReadyForQuery
                sprung.pop()._answered.set()
            with contextlib.suppress(OSError):
                client.sendall(data)
    _cut(client)


def _cut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
