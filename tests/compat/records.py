"""Reads records from Kafka, and decodes each into a tree that can be compared."""

import io
import json
import time
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.request import urlopen

import fastavro
from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient

from scripts.sandbox import KAFKA, REGISTRY, Failure, end_offset

from .case import APICURIO_API, APICURIO_AVRO, AVRO, Settings

ADMIN = AdminClient({"bootstrap.servers": KAFKA})
RECENT_MILLIS = 3_600_000


@dataclass
class Record:
    topic: str
    partition: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, Any]]


class Number(str):
    """A JSON fraction as it was spelt: 1.0 and 1.00 are different bytes in a key."""


class Topics:
    """The topics that have `name` in their names, apart from rowferry's own."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.positions: dict[tuple[str, int], int] = {}

    def _partitions(self) -> list[tuple[str, int]]:
        topics = ADMIN.list_topics(timeout=60).topics.items()
        return [(name, p) for name, topic in topics if self.name in name for p in topic.partitions]

    def read_on(self) -> list[Record]:
        """What has been committed since the last call."""
        places = [place for place in self._partitions() if not place[0].startswith("rowferry.")]
        settings: dict[str, Any] = {
            "bootstrap.servers": KAFKA,
            "group.id": "compat",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 20,
        }
        with closing(Consumer(settings | {"isolation.level": "read_uncommitted"})) as client:
            ends = {place: end_offset(client, *place) for place in places}
        starts = {place: self.positions.get(place, 0) for place in places}
        waiting = {place for place in places if starts[place] < ends[place]}
        self.positions = ends
        records = []
        with closing(Consumer(settings | {"isolation.level": "read_committed"})) as client:
            client.assign([TopicPartition(*place, starts[place]) for place in waiting])
            while waiting:
                if (message := client.poll(120)) is None:
                    raise Failure(f"could not read {waiting} to the end")
                place = (message.topic() or "", message.partition() or 0)
                if (error := message.error()) is None:
                    headers = list(message.headers() or [])
                    parts = message.timestamp()[1], message.key(), message.value(), headers
                    records.append(Record(*place, *parts))  # type: ignore[arg-type,unused-ignore]
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise Failure(f"reading {place}: {error}")
                elif (message.offset() or 0) >= ends[place]:
                    waiting.discard(place)
        return records

    def are_gone(self) -> bool:
        return not self._partitions()

    def delete(self) -> None:
        self.positions = {}
        if names := list({topic for topic, _ in self._partitions()}):
            for deleted in ADMIN.delete_topics(names).values():
                deleted.result()


@cache
def _registry_text(url: str) -> str:
    with urlopen(url) as answer:
        return str(answer.read().decode())


def avro_parts(side: str, record: Record, settings: Settings) -> tuple[str, bytes] | None:
    """The schema and the datum, if that side is Avro. The id must be where the settings put it."""
    data, converter = record.key if side == "key" else record.value, f"{side}.converter"
    if data is None or settings.get(converter) not in (AVRO, APICURIO_AVRO):
        return None

    def option(name: str, default: str) -> str:
        return settings.get(f"{converter}.apicurio.registry.{name}", default)

    is_confluent, kind = settings[converter] == AVRO, option("use-id", "globalId")
    if not is_confluent and option("headers.enabled", "true") == "true":
        schema_id, datum = dict(record.headers)[f"apicurio.{side}.{kind}"], data
    elif data[0] == 0:
        end = 5 if is_confluent or option("as-confluent", "false") == "true" else 9
        schema_id, datum = data[1:end], data[end:]
    else:
        raise Failure(f"a {side} does not start with its schema's id")
    number = int.from_bytes(schema_id, "big")
    if is_confluent:
        return json.loads(_registry_text(f"{REGISTRY}/schemas/ids/{number}"))["schema"], datum
    return _registry_text(f"{APICURIO_API}/ids/{kind}s/{number}"), datum


def decode(record: Record, settings: Settings) -> dict[str, Any]:
    is_recent = abs(time.time() * 1000 - record.timestamp) < RECENT_MILLIS
    return {
        "timestamp": "now" if is_recent else record.timestamp,
        "headers": _headers(record.headers),
        **_side("key", record, settings),
        **_side("value", record, settings),
    }


def _headers(headers: list[tuple[str, bytes | None]]) -> dict[str, str | None]:
    named: dict[str, str | None] = {}
    for name, value in headers:
        while name in named:
            name += "'"
        named[name] = None if value is None else value.decode(errors="backslashreplace")
    return named


def _side(side: str, record: Record, settings: Settings) -> dict[str, Any]:
    data = record.key if side == "key" else record.value
    converter = settings.get(f"{side}.converter", "JsonConverter")
    if data is None:
        return {side: None}
    if avro := avro_parts(side, record, settings):
        text, body = avro[0], io.BytesIO(avro[1])
        value = fastavro.schemaless_reader(body, json.loads(text, object_hook=_plain), None)
        if body.read():
            raise Failure(f"a {side} has bytes after its datum")
        return {
            side: _sorted(value),
            f"{side}-schema": json.loads(text, object_hook=_fields_by_name),
        }
    if not converter.endswith("JsonConverter"):
        return {side: data.decode(errors="backslashreplace")}
    value = json.loads(data, parse_float=Number)
    if settings.get(f"{side}.converter.schemas.enable") == "false":
        return {side: value}
    schema = json.loads(data, parse_float=Number, object_hook=_fields_by_name)["schema"]
    return {side: value["payload"], f"{side}-schema": schema}


def _sorted(value: Any) -> Any:
    """An Avro map has no order, and that of a record's fields is in its schema."""
    if isinstance(value, dict):
        return {name: _sorted(value[name]) for name in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Python's dates hold less than PostgreSQL's, so values are read as their underlying types."""
    return {name: part for name, part in schema.items() if name not in ("logicalType", "default")}


def _fields_by_name(schema: dict[str, Any]) -> dict[str, Any]:
    """Lets a path name a field, and keeps the order of fields but not that of attributes."""
    if isinstance(fields := schema.get("fields"), list) and "type" in schema:
        schema["fields"] = {field.get("field") or field["name"]: field for field in fields}
    return dict(sorted(schema.items()))
