"""What a run leaves for the checker."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

# It is in every password and row.
CANARY = "CANARY"
# Accounts are numbered from here, so that a key or a cursor can be found in a log too.
ACCOUNT_BASE = 918_273_645_000
OPENING_BALANCE = 1000
# A transaction's entries are numbered from its id times this.
ENTRIES_MAX = 1000
# The names of the archive's tables begin so. A row there is `early` if its table was not yet
# published by name when it was written.
ARCHIVE = "files_"
# Each burst also inserts and deletes a row with this number, as the user of an outbox does.
FLEETING = ENTRIES_MAX - 1
# The names of the tables whose rows also change without being logged begin so.
MIGRATED = "migrated"

# A `memo` is held as its MD5.
Row = dict[str, Any]
Partition = tuple[str, int]


class Record(NamedTuple):
    """One that a `read_committed` consumer got."""

    table: str
    partition: int
    offset: int
    key: int
    # As in the envelope, or "tombstone".
    op: str
    row: Row | None
    is_healed: bool = False


class Footprint(NamedTuple):
    resident_bytes: int
    descriptors: int
    threads: int


@dataclass
class History:
    """Of one database and its connector."""

    # In the order of their offsets within each partition.
    records: list[Record] = field(default_factory=list)
    # The tables' partitions in each Kafka transaction that the coordinator committed, in order.
    commits: list[set[Partition]] = field(default_factory=list)
    # The database at the end, by table and key.
    tables: dict[str, dict[int, Row]] = field(default_factory=dict)
    # Those that were created while the connector ran.
    new_tables: set[str] = field(default_factory=set)
    # Whether the connector's rights let it stream the `early` rows.
    sees_early_rows: bool = True
    # Whether it reads a publication of all tables, which carries no deletes. It then looks up the
    # rows that came that way, in case they are gone.
    looks_up_new_rows: bool = False
    # How many backfills of each table may have been asked for, beside the first.
    requests: dict[str, int] = field(default_factory=dict)
    logs: dict[str, str] = field(default_factory=dict)
    # The faults that took effect.
    faults: list[str] = field(default_factory=list)
    # What was awaited once every fault had ended, and for how many seconds.
    waits: list[tuple[str, float]] = field(default_factory=list)
    # Each time that rowferry ended though no one had killed or replaced it.
    exits: list[str] = field(default_factory=list)
    # After each round, of a process that ran throughout. None if processes were killed.
    footprints: list[Footprint] | None = None
