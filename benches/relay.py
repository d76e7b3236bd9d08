"""A longer way to the broker: a relay on loopback that holds each answer back."""

import socket
import time
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread

from scripts.sandbox import KAFKA

HOST = "127.0.0.1"
CHUNK_BYTES = 1 << 20


class Relay:
    """Any number of answers wait at once, so it adds delay and leaves the bandwidth alone."""

    def __init__(self, round_trip_seconds: float) -> None:
        self._delay = round_trip_seconds
        self._broker_port = int(KAFKA.rsplit(":", 1)[1])
        self._listener = socket.create_server((HOST, 0))
        self._port: int = self._listener.getsockname()[1]
        self._counting = Lock()
        self.address = f"{HOST}:{self._port}"
        self.request_bytes = 0
        Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        held: SimpleQueue[tuple[float, bytes] | None] = SimpleQueue()
        with client, socket.create_connection((HOST, self._broker_port)) as broker:
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            Thread(target=self._pass_requests, args=[client, broker], daemon=True).start()
            Thread(target=self._hold_answers, args=[broker, held], daemon=True).start()
            with suppress(OSError):
                for due, answer in iter(held.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    client.sendall(answer)
                client.shutdown(socket.SHUT_RDWR)

    def _pass_requests(self, client: socket.socket, broker: socket.socket) -> None:
        chunk = memoryview(bytearray(CHUNK_BYTES))
        with suppress(OSError):
            while size := client.recv_into(chunk):
                with self._counting:
                    self.request_bytes += size
                broker.sendall(chunk[:size])
        with suppress(OSError):
            broker.shutdown(socket.SHUT_RDWR)

    def _hold_answers(
        self, broker: socket.socket, held: SimpleQueue[tuple[float, bytes] | None]
    ) -> None:
        # A client goes wherever the answers say that the broker is: a host, and then a port.
        direct, relayed = (
            HOST.encode() + port.to_bytes(4, "big") for port in (self._broker_port, self._port)
        )
        with suppress(OSError), broker.makefile("rb") as answers:
            while size := answers.read(4):
                answer = answers.read(int.from_bytes(size, "big")).replace(direct, relayed)
                held.put((time.monotonic() + self._delay, size + answer))
        held.put(None)
