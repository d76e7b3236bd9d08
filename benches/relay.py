"""A link to the broker with a longer round trip: it holds each answer back."""

import time
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import cast

from scripts.proxy import HOST, Connection, KafkaLink
from scripts.sandbox import KAFKA

CHUNK_BYTES = 1 << 20


class Relay(KafkaLink):
    """Any number of answers wait at once, so it adds delay and leaves the bandwidth alone."""

    def __init__(self, round_trip_seconds: float) -> None:
        self._delay = round_trip_seconds
        self._counting = Lock()
        self.request_bytes = 0
        super().__init__([int(KAFKA.rsplit(":", 1)[1])])
        self.address = f"{HOST}:{self.port}"

    def requests(self, connection: Connection) -> Iterator[bytes]:
        """Views of one buffer, as copies would take CPU from the tool that is measured."""
        chunk = memoryview(bytearray(CHUNK_BYTES))
        while size := connection.client.recv_into(chunk):
            with self._counting:
                self.request_bytes += size
            yield cast(bytes, chunk[:size])

    def answers(self, connection: Connection) -> Iterator[bytes]:
        arriving = super().answers(connection)
        held: SimpleQueue[tuple[float, bytes] | None] = SimpleQueue()

        def hold() -> None:
            with suppress(OSError):
                for answer in arriving:
                    held.put((time.monotonic() + self._delay, answer))
            held.put(None)

        Thread(target=hold, daemon=True).start()
        for due, answer in iter(held.get, None):
            time.sleep(max(0, due - time.monotonic()))
            yield answer
