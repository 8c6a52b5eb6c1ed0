"""A loopback proxy in front of a test's own broker, which can lose or delay one request."""

import socket
import threading
from contextlib import suppress

# A request's first field says what it is.
JOIN, ADD_PARTITIONS, COMMIT, OFFSETS = 11, 24, 26, 28


def _thread(target, *arguments):
    threading.Thread(target=target, args=arguments, daemon=True).start()


def _cut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.broker_port = None
        self._hold = None
        self.is_shut = False  # To new connections.
        _thread(self._accept)

    def hold_next(self, kind, cuts=True):
        """Hold the next request of a kind, and cut its client off. Returns it as `Held`."""
        self._hold = Held(kind, cuts)
        return self._hold

    def close(self):
        _cut(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _thread(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        if self.is_shut:
            client.close()
            return
        with (
            suppress(OSError),
            client,
            socket.create_connection(("127.0.0.1", self.broker_port)) as broker,
        ):
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._reply, args=(broker, client), daemon=True)
            replies.start()
            with client.makefile("rb") as requests:
                while size := requests.read(4):
                    request = requests.read(int.from_bytes(size, "big"))
                    if self._hold and request.startswith(self._hold.start):
                        held, self._hold = self._hold, None
                        if held.cuts:
                            _cut(client)
                        held.released.wait()
                        broker.sendall(size + request)
                        replies.join()  # It ends on finding that the client has gone.
                        held.answered.set()
                        return
                    broker.sendall(size + request)
            _cut(broker)

    def _reply(self, broker, client):
        with suppress(OSError):
            while data := broker.recv(1 << 16):
                client.sendall(data)
        _cut(client)


class Held:
    def __init__(self, kind, cuts):
        self.start, self.cuts = kind.to_bytes(2, "big"), cuts
        self.released, self.answered = threading.Event(), threading.Event()

    def deliver(self):
        self.released.set()
        assert self.answered.wait(120)
