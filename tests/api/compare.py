"""Holds two lists of answers against each other."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from .walk import CLASS, Answers

# Of these, only the type is compared.
VOLATILE = {
    *("commit", "lsn", "lsn_commit", "lsn_proc", "message", "trace", "ts_usec", "version"),
    *("worker_id", "display_name", "documentation", "group", "groups", "importance", "width"),
    "order_in_group",
}
# Each list of settings is compared by these.
SAMPLE_SETTINGS = {"database.hostname", "database.port", "tombstones.on.delete"}

# What docs/reference/worker.md lists, as `Connect's => rowferry's`. One that does not occur is a
# failure too.
DIFFERENCES = [
    '*.database.password: "unused" => "[*]*"',
    "*.health: only rowferry",
    "*.offset.lsn_events_processed: only Connect",
    "*.offset.messageType: only Connect",
    "*.offset.txId: only Connect",
    "* (a null): 201 => 400",
    "* (an unknown state): 500 => 400",
    "* (no class): 500 => 400",
    "* (not JSON): 500 => 400",
    "*/connector-plugins/*.order: only rowferry",
    "*/connector-plugins/*.database.hostname*.required: false => true",
    "*/connector-plugins/*.value.value: null => *",
    "plugins: * (a bad value) *.errors: 2 => 1",
    "plugins: * (a bad value) .error_count: 2 => 1",
]


def comparable(value: Any) -> Any:
    """A list of plugins or settings becomes an object of those that are compared."""
    if isinstance(value, dict):
        return {key: comparable(member) for key, member in value.items()}
    if not isinstance(value, list):
        return value
    first = value[0] if value and isinstance(value[0], dict) else {}
    if "class" in first:
        return {item["class"]: item for item in value if item["class"] == CLASS}
    if "definition" in first or "documentation" in first:
        named = {(item.get("value") or item)["name"]: item for item in value}
        return {name: comparable(item) for name, item in named.items() if name in SAMPLE_SETTINGS}
    return [comparable(item) for item in value]


def differences(path: str, theirs: Any, ours: Any) -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            if key not in theirs or key not in ours:
                yield f"{path}.{key}: only {'Connect' if key in theirs else 'rowferry'}"
            elif key == "errors":
                yield from differences(f"{path}.{key}", len(theirs[key]), len(ours[key]))
            elif key not in VOLATILE or type(theirs[key]) is not type(ours[key]):
                yield from differences(f"{path}.{key}", theirs[key], ours[key])
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(f"{path}.{index}", *pair)
    elif theirs != ours:
        yield f"{path}: {json.dumps(theirs)} => {json.dumps(ours)}"


def report(theirs: Answers, ours: Answers, shows_all: bool) -> int:
    """Prints what is unexpected, and counts it."""
    found = []
    for step, (status, body) in theirs.items():
        our_status, our_body = ours[step]
        if shows_all:
            print(f"{step}\n  {status} {json.dumps(body)}\n  {our_status} {json.dumps(our_body)}")
        if status != our_status:
            found.append(f"{step}: {status} => {our_status}")
        else:
            found.extend(differences(f"{step} ", comparable(body), comparable(our_body)))
    complaints = [it for it in found if not any(fnmatchcase(it, known) for known in DIFFERENCES)]
    for known in DIFFERENCES:
        if not any(fnmatchcase(line, known) for line in found):
            complaints.append(f"no longer differs: {known}")
    print(*complaints, f"{len(theirs)} answers compared, {len(complaints)} surprises", sep="\n")
    return len(complaints)
