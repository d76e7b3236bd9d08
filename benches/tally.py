"""A `read_committed` consumer that only counts, and so costs next to nothing.

A batch's header says how many records it has, whose they are, and whether it is a transaction's
marker. Kafka's clients hide the headers, and decompress and hand over every record, which on a
small machine takes a good part of the CPU from the tool that is being measured.
"""

import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from scripts.sandbox import KAFKA, Failure

FETCH, FETCH_VERSION, READ_COMMITTED = 1, 4, 1
FETCH_BYTES_MAX = 48 << 20
# A topic is created a moment before its leader answers for it.
UNKNOWN_TOPIC, NOT_LEADER = 3, 6
STALL_SECONDS = 240

# Base offset, length, attributes, last offset delta, producer id and record count.
BATCH_HEADER = struct.Struct(">qi9xhi16xq6xi")
BYTES_BEFORE_LENGTH_COUNTS = 12
IS_MARKER = 0x20


class _Answer:
    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def take(self, size: int) -> memoryview:
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def size(self, layout: str = ">i") -> int:
        """Of an array, a string or bytes. Null counts as empty."""
        return max(0, int(self.unpack(layout)[0]))


class Tally:
    """The committed records of topics that have one partition each, on the one broker."""

    def __init__(self, topics: list[str]) -> None:
        host, port = KAFKA.rsplit(":", 1)
        self._socket = socket.create_connection((host, int(port)), STALL_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = bytearray()
        self._next_offsets = dict.fromkeys(topics, 0)
        self._is_at_end = False
        self.records = 0
        self.bytes = 0
        self.settle()

    def close(self) -> None:
        self._socket.close()

    def reach(self, records: int, check_alive: Callable[[], None]) -> None:
        """Returns as soon as the broker shows that many."""
        deadline = time.monotonic() + STALL_SECONDS
        while self.records < records:
            before = self.records
            self._fetch(wait_ms=1000)
            if self.records > before:
                deadline = time.monotonic() + STALL_SECONDS
                continue
            check_alive()
            if time.monotonic() > deadline:
                raise Failure(f"records stopped coming at {self.records:,} of {records:,}")

    def settle(self) -> None:
        """Reads to the end, and waits for open transactions on the way."""
        deadline = time.monotonic() + STALL_SECONDS
        self._fetch(wait_ms=0)
        while not self._is_at_end:
            if time.monotonic() > deadline:
                raise Failure("a transaction stays open, or a topic has no leader")
            self._fetch(wait_ms=50)

    def _fetch(self, wait_ms: int) -> None:
        answer = self._exchange(self._request(wait_ms))
        answer.unpack(">ii")  # The correlation id and the throttle time.
        self._is_at_end = True
        for _ in range(answer.size()):
            topic = bytes(answer.take(answer.size(">h"))).decode()
            _partitions, _partition, error, end, _stable_end = answer.unpack(">iihqq")
            aborted = [answer.unpack(">qq") for _ in range(answer.size())]
            batches = answer.take(answer.size())
            if error not in (0, UNKNOWN_TOPIC, NOT_LEADER):
                raise Failure(f"reading {topic}: Kafka's error {error}")
            self._count(topic, batches, aborted)
            self._is_at_end &= not error and self._next_offsets[topic] >= end

    def _count(self, topic: str, batches: memoryview, aborted: list[tuple[int, int]]) -> None:
        """`aborted` has the producer and the first offset of each aborted transaction."""
        start = 0
        while start + BATCH_HEADER.size <= len(batches):
            base, length, flags, delta, producer, count = BATCH_HEADER.unpack_from(batches, start)
            start += BYTES_BEFORE_LENGTH_COUNTS + length
            if start > len(batches):
                return  # The broker cuts the last batch off at the size limit.
            self._next_offsets[topic] = base + delta + 1
            within = [entry for entry in aborted if entry[0] == producer and entry[1] <= base]
            if flags & IS_MARKER:
                aborted = [entry for entry in aborted if entry not in within]
            elif not within:
                self.records += count
                self.bytes += length

    def _request(self, wait_ms: int) -> bytes:
        correlation_id, no_client_id, not_a_replica, bytes_min = 0, -1, -1, 1
        parts = [
            struct.pack(">hhih", FETCH, FETCH_VERSION, correlation_id, no_client_id),
            struct.pack(">iii", not_a_replica, wait_ms, bytes_min),
            struct.pack(">ibi", FETCH_BYTES_MAX, READ_COMMITTED, len(self._next_offsets)),
        ]
        for topic, offset in self._next_offsets.items():
            parts.append(struct.pack(">h", len(topic)) + topic.encode())
            parts.append(struct.pack(">iiqi", 1, 0, offset, FETCH_BYTES_MAX))
        return b"".join(parts)

    def _exchange(self, request: bytes) -> _Answer:
        self._socket.sendall(len(request).to_bytes(4, "big") + request)
        return _Answer(self._receive(int.from_bytes(self._receive(4), "big")))

    def _receive(self, size: int) -> memoryview:
        if len(self._buffer) < size:
            self._buffer = bytearray(2 * size)
        whole = rest = memoryview(self._buffer)[:size]
        while rest:
            if not (received := self._socket.recv_into(rest)):
                raise Failure("the broker closed the observer's connection")
            rest = rest[received:]
        return whole
