"""A loopback proxy in front of a test's own broker, which can lose or delay one commit."""

import socket
import threading
from contextlib import suppress

_END_TRANSACTION = (26).to_bytes(2, "big")  # A request's first field says what it is.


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
        _thread(self._accept)

    def hold_next_commit(self):
        """Cut the client off as its next commit passes. Returns a `Held` request."""
        self._hold = Held()
        return self._hold

    def close(self):
        _cut(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _thread(self._serve, self._listener.accept()[0])

    def _serve(self, client):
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
                    if self._hold and request.startswith(_END_TRANSACTION):
                        held, self._hold = self._hold, None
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
    def __init__(self):
        self.released, self.answered = threading.Event(), threading.Event()

    def deliver(self):
        self.released.set()
        assert self.answered.wait(120)
