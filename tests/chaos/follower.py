"""Reads what a `read_committed` consumer gets, and the log of Kafka's transaction coordinator."""

import hashlib
import json
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field
from io import BytesIO
from queue import SimpleQueue
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

import fastavro
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from scripts.sandbox import KAFKA, REGISTRY, Failure, end_offset, wait_until

from .coordinator_log import TOPIC as COORDINATOR_TOPIC
from .coordinator_log import CoordinatorLog
from .history import Partition, Record
from .servers import START_SECONDS, admin_of, partition_counts
from .tasks import Task
from .variety import Setup

TOMBSTONE: dict[str, Any] = {"op": "tombstone", "after": None}
DISCOVERY_SECONDS = 0.5


@dataclass
class Feed:
    """What has arrived of one connector."""

    setup: Setup
    records: list[Record] = field(default_factory=list)
    newest_transaction: int = 0
    # How many backfills of each table have ended.
    scans: Counter[str] = field(default_factory=Counter)


def _consumer(isolation: str) -> Consumer:
    return Consumer(
        {
            "bootstrap.servers": KAFKA,
            "group.id": "chaos",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": isolation,
            # Five fetches a second cost the brokers less than one for each commit.
            "fetch.min.bytes": 1 << 20,
            "fetch.wait.max.ms": 200,
            # Its own recovery counts against rowferry's, so it must be quick.
            "reconnect.backoff.max.ms": 500,
            "topic.metadata.refresh.interval.ms": 2000,
            "fetch.queue.backoff.ms": 10,
            "log_level": 0,
        }
    )


def _fetch_schema(schema_id: int) -> str:
    while True:
        try:
            with urlopen(f"{REGISTRY}/schemas/ids/{schema_id}", timeout=START_SECONDS) as answer:
                return str(json.load(answer)["schema"])
        except OSError as error:
            if isinstance(error, HTTPError) and error.code == 404:
                raise Failure(f"the registry has no schema {schema_id}") from error
            time.sleep(0.3)


class Follower:
    """A topic is named `CONNECTOR.SCHEMA.TABLE`, or `CONNECTOR.notifications`."""

    def __init__(self, setups: dict[str, Setup]) -> None:
        self.feeds = {connector: Feed(setup) for connector, setup in setups.items()}
        self.coordinator = CoordinatorLog()
        self._schemas: dict[int, tuple[str, Any]] = {}
        self._reached: dict[tuple[str, int], int] = defaultdict(int)
        self._is_done = False
        self._client = _consumer("read_committed")
        self._admin = admin_of(KAFKA)
        self._partitions: set[Partition] = set()
        self._unassigned: SimpleQueue[set[Partition]] = SimpleQueue()
        self._is_finishing = False
        # On a thread of its own, as a frozen broker holds it up.
        self._scout = Task(self._watch_topics)
        self.task = Task(self._follow)

    def finish(self) -> None:
        """Reads up to the last record that anyone has written."""
        self._is_finishing = True
        self._scout.join()
        self._discover(START_SECONDS)
        with closing(_consumer("read_uncommitted")) as client:
            ends = {partition: end_offset(client, *partition) for partition in self._partitions}

        def has_all() -> bool:
            self.task.check()
            return all(self._reached[partition] >= end for partition, end in ends.items())

        wait_until("the ends of the topics", has_all, START_SECONDS)
        self._is_done = True
        self.task.join()
        self._client.close()
        for schema_id, (text, _) in self._schemas.items():
            if _fetch_schema(schema_id) != text:
                raise Failure(f"the registry has given the id {schema_id} to another schema")

    def _watch_topics(self) -> None:
        while not self._is_finishing:
            with suppress(KafkaException):
                self._discover(2)
            time.sleep(DISCOVERY_SECONDS)

    def _discover(self, seconds: float) -> None:
        prefixes = tuple(f"{connector}." for connector in self.feeds)
        found = {
            (topic, index)
            for topic, count in partition_counts(self._admin, seconds).items()
            if topic == COORDINATOR_TOPIC or topic.startswith(prefixes)
            for index in range(count)
        }
        if new := found - self._partitions:
            self._partitions |= new
            self._unassigned.put(new)

    def _follow(self) -> None:
        while not self._is_done:
            while not self._unassigned.empty():
                new = self._unassigned.get()
                self._client.incremental_assign([TopicPartition(*place, 0) for place in new])
            for message in self._client.consume(1000, 0.1):
                error = message.error()
                if error is None:
                    self._take(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    place = message.topic() or "", message.partition() or 0
                    self._reached[place] = message.offset() or 0
                elif error.fatal():
                    raise Failure(f"reading {message.topic()}: {error}")

    def _take(self, message: Message) -> None:
        topic, key, value = message.topic() or "", message.key() or b"", message.value()
        if topic == COORDINATOR_TOPIC:
            self.coordinator.add(key, value)
            return
        connector, *_, table = topic.split(".")
        feed = self.feeds[connector]
        envelope = self._decode(value, feed.setup.value_converter) if value else TOMBSTONE
        if table == "notifications":
            if envelope["type"] == "TABLE_SCAN_COMPLETED":
                feed.scans[envelope["additional_data"]["scanned_collection"].split(".")[-1]] += 1
            return
        row = envelope["after"]
        if row and "memo" in row:
            row["memo"] = hashlib.md5(row["memo"].encode()).hexdigest()
        if row and table == "ledger":
            feed.newest_transaction = max(feed.newest_transaction, row["txn"] or 0)
        place = message.partition() or 0, message.offset() or 0
        row_id = self._decode(key, feed.setup.key_converter)["id"]
        is_healed = "__rowferry.healed" in dict(message.headers() or ())
        feed.records.append(Record(table, *place, row_id, envelope["op"], row, is_healed))

    def _decode(self, data: bytes, converter: str) -> Any:
        if converter != "avro":
            parsed = json.loads(data)
            return parsed["payload"] if converter == "json" else parsed
        schema_id = int.from_bytes(data[1:5], "big")
        if schema_id not in self._schemas:
            text = _fetch_schema(schema_id)
            self._schemas[schema_id] = text, fastavro.parse_schema(json.loads(text))
        return fastavro.schemaless_reader(BytesIO(data[5:]), self._schemas[schema_id][1], None)
