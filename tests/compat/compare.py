"""Finds where two lists of records differ. Each difference is one line of text."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from .case import Settings
from .records import Number, Record, decode

# Clocks and positions, also as ExtractNewRecordState names them. Only their types are compared.
CLOCKS = "ts_ms|ts_us|ts_ns|lsn|txId|sequence|gtid|file|pos|thread"
CLOCK_PATH = re.compile(rf"(value|headers)\.(source\.|__|__source_)?({CLOCKS})")
CLOCK_TEXT = re.compile(rf"\b({CLOCKS})=(\[[^]]*]|[\w.:-]*)")
# Which row of a backfill is the first or last is a position too, and such a row has no transaction.
SNAPSHOT = "true|first|last|first_in_data_collection|last_in_data_collection"
SNAPSHOT_TEXT = re.compile(rf"snapshot=(?:{SNAPSHOT})(,.*?)(,txId=\d+)?,(lsn|server_id)=")
# The two runs of a trial cannot have the same ones.
GTID = re.compile(rb"[0-9a-f-]{36}:\d+|\d+-\d+-\d+|file=.*,pos=\d+")
ABSENT = object()


def matches(pattern: str, line: str) -> bool:
    """Whether the line ends as the pattern does, in which `*` stands for anything."""
    return bool(re.search(".*".join(map(re.escape, pattern.split("*"))) + "$", line, re.DOTALL))


def compare(
    debezium: list[Record], rowferry: list[Record], settings: Settings, volatile: list[str]
) -> Iterator[str]:
    if not settings["connector.class"].endswith("PostgresConnector"):
        debezium = _without_empty_transactions(debezium, settings)
    theirs, ours = (_by_topic(records, settings, volatile) for records in (debezium, rowferry))
    for topic in sorted(theirs.keys() | ours.keys()):
        if len(theirs[topic]) != len(ours[topic]):
            yield f"{topic} records: {len(theirs[topic])} => {len(ours[topic])}"
            continue
        for (their, their_tree), (our, our_tree) in zip(theirs[topic], ours[topic], strict=True):
            if their.key != our.key and not GTID.search(their.key or b""):
                yield f"{topic} key bytes differ"
            elif their.key is not None and their.partition != our.partition:
                yield f"{topic} partition: {their.partition} => {our.partition}"
            # The registry gives one text one id, so this is a new version that was not needed.
            schema = their_tree.get("value-schema")
            is_same_schema = schema is not None and schema == our_tree.get("value-schema")
            if is_same_schema and _schema_id(their) != _schema_id(our):
                yield f"{topic} value-schema is spelt differently"
            yield from (f"{topic} {line}" for line in _differences("", their_tree, our_tree))


def _without_empty_transactions(records: list[Record], settings: Settings) -> list[Record]:
    """Debezium marks out every transaction on the server, also those of other trials."""
    marks = [record for record in records if record.topic.endswith(".transaction")]
    full = {mark.key for mark in marks if decode(mark, settings)["value"]["event_count"]}
    return [record for record in records if record not in marks or record.key in full]


def _schema_id(record: Record) -> bytes | None:
    """That of the value, unless it is in a header, which is compared as such."""
    data = record.value or b""
    if data[:1] != b"\0" or "apicurio.value.encoding" in dict(record.headers):
        return None
    return data[1:5] if any(data[1:5]) else data[1:9]


def _by_topic(
    records: list[Record], settings: Settings, volatile: list[str]
) -> dict[str, list[tuple[Record, Any]]]:
    """In the order of the keys, and within a key in that of the topic."""
    pairs = [(record, _steady("", decode(record, settings), volatile)) for record in records]
    pairs.sort(key=lambda pair: show(pair[1]["key" if pair[0].key is not None else "value"]))
    topics: dict[str, list[tuple[Record, Any]]] = defaultdict(list)
    for record, tree in pairs:
        # How many heartbeats there are depends on the clock.
        is_heartbeat = record.topic.startswith("__debezium-heartbeat")
        if not (is_heartbeat and any(tree == other for _, other in topics[record.topic])):
            topics[record.topic].append((record, tree))
    return topics


def _join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def _steady(path: str, tree: Any, volatile: list[str]) -> Any:
    if isinstance(tree, dict):
        if re.fullmatch(SNAPSHOT, str(tree.get("snapshot"))):
            tree = tree | {"snapshot": "true", "txId": None}
        return {name: _steady(_join(path, name), part, volatile) for name, part in tree.items()}
    if isinstance(tree, list):
        # Debezium's are in the order of a hash table.
        if path == "value.data_collections":
            tree = sorted(tree, key=lambda entry: entry["data_collection"])
        return [_steady(_join(path, index), part, volatile) for index, part in enumerate(tree)]
    is_volatile = CLOCK_PATH.fullmatch(path) or any(matches(p, path) for p in volatile)
    if is_volatile and tree is not None:
        return f"<{type(tree).__name__}>"
    if path == "value" and isinstance(tree, str):
        return CLOCK_TEXT.sub(r"\1=<>", SNAPSHOT_TEXT.sub(r"snapshot=true\1,\3=", tree))
    return tree


def _differences(path: str, theirs: Any, ours: Any) -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for name in theirs | ours:
            parts = theirs.get(name, ABSENT), ours.get(name, ABSENT)
            yield from _differences(_join(path, name), *parts)
        orders = [name for name in theirs if name in ours], [n for n in ours if n in theirs]
        if orders[0] != orders[1]:
            yield f"{path} order: {show(orders[0])} => {show(orders[1])}"
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from _differences(_join(path, index), *pair)
    elif all(isinstance(text, str) and text.startswith("Struct{") for text in (theirs, ours)):
        one, other = theirs.split(","), ours.split(",")
        for kind, start, end, *span in SequenceMatcher(None, one, other).get_opcodes():
            if kind != "equal":
                yield f"{path}: {show(one[start:end])} => {show(other[slice(*span)])}"
    elif show(theirs) != show(ours):
        # Every step into a schema passes these, so they say nothing.
        short = re.sub(r"\.fields(?=\.)|\.type(\.\d)?(?=\.)", "", path)
        yield f"{short}: {show(theirs)} => {show(ours)}"


def show(value: Any) -> str:
    if value is ABSENT:
        return "absent"
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{name}:{show(part)}' for name, part in value.items())}}}"
    return json.dumps(value, ensure_ascii=False)
