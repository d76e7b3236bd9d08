"""Which transactions Kafka has committed, and over which partitions, by its own internal topic."""

import struct
from collections import defaultdict
from io import BytesIO

from .history import Partition

TOPIC = "__transaction_state"
PREPARE_COMMIT = 2
COMPLETE_COMMIT = 4


class CoordinatorLog:
    def __init__(self) -> None:
        self._completed: dict[str, list[set[Partition]]] = defaultdict(list)
        self._prepared: dict[str, set[Partition]] = {}

    def add(self, key: bytes, value: bytes | None) -> None:
        # The key is a version, a length and the transactional id.
        producer = key[4:].decode()
        status, partitions = _parse(value) if value else (None, set())
        # A step whose write timed out can be logged again, or be overruled by the next.
        prepared = self._prepared.pop(producer, None)
        if status == PREPARE_COMMIT:
            self._prepared[producer] = partitions
        elif status == COMPLETE_COMMIT and prepared is not None:
            self._completed[producer].append(prepared)

    def commits(self, producer: str) -> list[set[Partition]]:
        last = [self._prepared[producer]] if producer in self._prepared else []
        return self._completed[producer] + last


def _parse(value: bytes) -> tuple[int, set[Partition]]:
    """The status and the partitions of a TransactionLogValue."""
    stream = BytesIO(value)

    def fixed(form: str) -> tuple[int, ...]:
        return struct.unpack(form, stream.read(struct.calcsize(form)))

    version, _producer_id, _epoch, _timeout, status = fixed(">hqhib")

    def length(form: str) -> int:
        if version == 0:
            return fixed(form)[0]
        # From version 1 on it is a varint, and one more than the length. Ours all fit one byte.
        (byte,) = fixed("B")
        assert byte < 0x80
        return byte - 1

    partitions = set()
    for _ in range(length(">i")):
        topic = stream.read(length(">h")).decode()
        partitions |= {(topic, index) for index in fixed(f">{length('>i')}i")}
        if version > 0:
            assert fixed("B") == (0,), "a tagged field that this reader does not know"
    return status, partitions
