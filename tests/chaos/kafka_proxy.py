"""The proxy for Kafka, which keeps clients from going around it and can catch an EndTxn."""

import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event, Lock

from .proxy import HOST, Connection, Link

PRODUCE = 0
ADD_PARTITIONS_TO_TXN = 24
END_TXN = 26


@dataclass
class Catch:
    """An EndTxn of a transaction with rows. Its connection stands still until `release`."""

    caught: Event = field(default_factory=Event)
    release: Event = field(default_factory=Event)
    connection: Connection | None = None
    request: bytes = b""


@dataclass
class Pause:
    """Stops a transaction with rows after its first Produce, which leaves a part of it stored."""

    reached: Event = field(default_factory=Event)
    release: Event = field(default_factory=Event)


class KafkaLink(Link):
    def __init__(self, broker_ports: Iterable[int], row_topics: Iterable[str]) -> None:
        self._row_topics = [topic.encode() for topic in row_topics]
        self._traps = Lock()
        self._has_rows = False
        self._catch: Catch | None = None
        self._pause: Pause | None = None
        super().__init__(broker_ports)

    @contextmanager
    def catching_end_txn(self) -> Iterator[Catch]:
        catch = self._catch = Catch()
        try:
            yield catch
        finally:
            self._catch = None
            catch.release.set()

    @contextmanager
    def pausing_next_transaction(self) -> Iterator[Pause]:
        pause = self._pause = Pause()
        try:
            yield pause
        finally:
            self._pause = None
            pause.release.set()

    def messages(self, source: socket.socket) -> Iterator[bytes]:
        with source.makefile("rb") as stream:
            while len(header := stream.read(4)) == 4:
                size = int.from_bytes(header, "big")
                if len(body := stream.read(size)) < size:
                    return
                yield header + body

    def send_request(self, connection: Connection, message: bytes) -> None:
        api = int.from_bytes(message[4:6], "big")
        release = None
        with self._traps:
            catch, pause = self._catch, self._pause
            if api == ADD_PARTITIONS_TO_TXN:
                self._has_rows |= any(topic in message for topic in self._row_topics)
            elif api in (PRODUCE, END_TXN) and pause and pause.reached.is_set():
                release = pause.release
            elif api == PRODUCE and pause and self._has_rows:
                pause.reached.set()
            elif api == END_TXN and catch and self._has_rows and not catch.caught.is_set():
                catch.connection, catch.request = connection, message
                catch.caught.set()
                release = catch.release
            self._has_rows &= api != END_TXN
        if release:
            release.wait()
        if not connection.is_severed:
            super().send_request(connection, message)

    def send_answer(self, connection: Connection, message: bytes) -> None:
        # Every answer that names a broker has its port right after its host.
        for theirs, ours in self.ports.items():
            message = message.replace(_address(theirs), _address(ours))
        super().send_answer(connection, message)


def _address(port: int) -> bytes:
    return HOST.encode() + struct.pack(">i", port)
