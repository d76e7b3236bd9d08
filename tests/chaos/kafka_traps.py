"""A link to Kafka that can catch a commit, pause a transaction, or have a write refused."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event, Lock

from scripts.proxy import Connection, KafkaLink

PRODUCE = 0
ADD_PARTITIONS_TO_TXN = 24
END_TXN = 26
# A Produce names its topic within this many bytes.
PRODUCE_HEAD_BYTES = 256
# Time for the client to send the batches that follow.
REFUSAL_DELAY_SECONDS = 0.3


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


@dataclass
class Refusal:
    """Has the broker refuse a topic's next Produce, as one does that has yet to learn of it."""

    topic: bytes
    sent: Event = field(default_factory=Event)


class TrappingKafkaLink(KafkaLink):
    def __init__(self, broker_ports: Iterable[int], row_topic_prefix: str) -> None:
        self._prefix = row_topic_prefix.encode()
        # No topic begins so. It is as long as the prefix, so a message keeps its lengths.
        self._false_prefix = self._prefix.upper()
        self._refusal: Refusal | None = None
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

    @contextmanager
    def refusing_produce(self, topic: str) -> Iterator[Refusal]:
        refusal = self._refusal = Refusal(topic.encode())
        try:
            yield refusal
        finally:
            self._refusal = None

    def send_request(self, connection: Connection, message: bytes) -> None:
        api = int.from_bytes(message[4:6], "big")
        release = None
        with self._traps:
            catch, pause = self._catch, self._pause
            if api == ADD_PARTITIONS_TO_TXN:
                self._has_rows |= self._prefix in message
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
        if api == PRODUCE and not connection.is_severed and self._is_to_refuse(message):
            time.sleep(REFUSAL_DELAY_SECONDS)
            message = message.replace(self._prefix, self._false_prefix, 1)
        if not connection.is_severed:
            super().send_request(connection, message)

    def _is_to_refuse(self, produce: bytes) -> bool:
        with self._traps:
            refusal = self._refusal
            if refusal and not refusal.sent.is_set():
                if refusal.topic in produce[:PRODUCE_HEAD_BYTES]:
                    refusal.sent.set()
                return refusal.sent.is_set()
            return False

    def answers(self, connection: Connection) -> Iterator[bytes]:
        for answer in super().answers(connection):
            yield answer.replace(self._false_prefix, self._prefix)
