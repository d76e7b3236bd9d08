"""The loopback proxy of the chaos tests and the benchmarks, which breaks connections on request."""

import socket
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Lock, Thread

HOST = "127.0.0.1"
DELAY_SECONDS = 0.3
REFUSAL_SECONDS = 0.1


def hang_up(end: socket.socket) -> None:
    """Also wakes the thread that is reading from it."""
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Connection:
    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client = client
        self.server = server
        # Nothing more passes, not even the news that one end has closed.
        self.is_severed = False
        self.answered_in_vain = Event()

    def abandon(self) -> None:
        """The client sees the connection drop, and the server does not."""
        self.is_severed = True
        hang_up(self.client)

    def close(self) -> None:
        hang_up(self.client)
        hang_up(self.server)


class Link:
    """Has a port of its own for each of the service's ports."""

    def __init__(self, server_ports: Iterable[int]) -> None:
        self._lock = Lock()
        self._connections: set[Connection] = set()
        self._action = ""
        self._felt = Event()
        listeners = {port: socket.create_server((HOST, 0)) for port in server_ports}
        self.ports: dict[int, int] = {
            port: listener.getsockname()[1] for port, listener in listeners.items()
        }
        self._listeners = listeners.values()
        for port, listener in listeners.items():
            Thread(target=self._accept, args=[listener, port], daemon=True).start()

    def close(self) -> None:
        """Takes no new connections."""
        for listener in self._listeners:
            hang_up(listener)
            listener.close()

    @property
    def port(self) -> int:
        return next(iter(self.ports.values()))

    @contextmanager
    def broken(self, action: str) -> Iterator[Event]:
        """Gives an event that is set once a connection has felt it.

        cut         Connections are closed, and new ones refused.
        half-close  Connections are closed for the client alone, and new ones work.
        delay       Each message waits.
        black-hole  Messages vanish. A connection that lost one is closed at the end.
        mute        Likewise, but only answers vanish, so requests take effect unacknowledged.
        """
        with self._lock:
            self._action, self._felt = action, Event()
            for connection in self._connections:
                if action == "cut":
                    connection.close()
                elif action == "half-close":
                    connection.abandon()
            if self._connections and action in ("cut", "half-close"):
                self._felt.set()
        try:
            yield self._felt
        finally:
            with self._lock:
                self._action = ""
                for connection in [each for each in self._connections if each.is_severed]:
                    connection.close()
                    self._connections.remove(connection)

    def detach(self, connection: Connection) -> None:
        """Abandons a connection, and leaves it to the caller to close the server's end."""
        with self._lock:
            self._connections.discard(connection)
            connection.abandon()

    def messages(self, source: socket.socket) -> Iterator[bytes]:
        return iter(partial(source.recv, 1 << 18), b"")

    def requests(self, connection: Connection) -> Iterator[bytes]:
        return self.messages(connection.client)

    def answers(self, connection: Connection) -> Iterator[bytes]:
        return self.messages(connection.server)

    def send_request(self, connection: Connection, message: bytes) -> None:
        connection.server.sendall(message)

    def _accept(self, listener: socket.socket, port: int) -> None:
        while True:
            try:
                client, _ = listener.accept()
            except OSError:
                return
            server = self._reach(port)
            if server is None:
                # A client that has been accepted tries again at once, which would take all the CPU.
                time.sleep(REFUSAL_SECONDS)
                client.close()
                continue
            server.settimeout(None)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = Connection(client, server)
            with self._lock:
                self._connections.add(connection)
            for is_request in (True, False):
                Thread(target=self._pump, args=[connection, is_request], daemon=True).start()

    def _reach(self, port: int) -> socket.socket | None:
        if self._action == "cut":
            self._felt.set()
            return None
        try:
            return socket.create_connection((HOST, port), timeout=1)
        except OSError:
            return None

    def _pump(self, connection: Connection, is_request: bool) -> None:
        read = self.requests if is_request else self.answers
        send = partial(self.send_request, connection) if is_request else connection.client.sendall
        with suppress(OSError):
            for message in read(connection):
                if self._passes(connection, is_request):
                    send(message)
                elif not is_request:
                    connection.answered_in_vain.set()
        with self._lock:
            connection.is_severed |= self._action == "black-hole"
            if not connection.is_severed:
                connection.close()
                self._connections.discard(connection)

    def _passes(self, connection: Connection, is_request: bool) -> bool:
        with self._lock:
            action = self._action
            is_lost = action == "black-hole" or (action == "mute" and not is_request)
            connection.is_severed |= is_lost
            if is_lost or action == "delay":
                self._felt.set()
        if action == "delay":
            time.sleep(DELAY_SECONDS)
        return not connection.is_severed


class KafkaLink(Link):
    """Passes whole messages, and keeps clients from going around it to the brokers."""

    def messages(self, source: socket.socket) -> Iterator[bytes]:
        with source.makefile("rb") as stream:
            while len(header := stream.read(4)) == 4:
                size = int.from_bytes(header, "big")
                if len(body := stream.read(size)) < size:
                    return
                yield header + body

    def answers(self, connection: Connection) -> Iterator[bytes]:
        # Every answer that names a broker has its port right after its host.
        for answer in super().answers(connection):
            for theirs, ours in self.ports.items():
                answer = answer.replace(_address(theirs), _address(ours))
            yield answer


def _address(port: int) -> bytes:
    return HOST.encode() + struct.pack(">i", port)
