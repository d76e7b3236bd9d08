"""Judges a history by the database's own tables and by Kafka's own account of its transactions.

It believes nothing that rowferry says of itself: no position, transaction id or stored state. Each
row of the ledger says which other changes its transaction made, so the ledger at the end of a run
lists every change that ever committed. The archive's rows do the same for its bursts.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from statistics import median

from .history import (
    ACCOUNT_BASE,
    ARCHIVE,
    CANARY,
    ENTRIES_MAX,
    FLEETING,
    MIGRATED,
    OPENING_BALANCE,
    History,
    Partition,
    Record,
    Row,
)
from .variety import MEGABYTE

PROGRESS_SECONDS = 30
# Resident memory swings with each large transaction, so a median needs ten samples.
FOOTPRINTS_MIN = 40
GROWTH_MAX = {"resident_bytes": 16 << 20, "descriptors": 4, "threads": 4}
MISS_REPORT = "it was written to before it was published"
CANARY_FORMS = re.compile(
    "|".join(
        [
            CANARY,
            CANARY.encode().hex(),
            ", ".join(map(str, CANARY.encode())),
            str(ACCOUNT_BASE // 1000),
        ]
    ),
    re.IGNORECASE,
)

# A table, a key, an operation, and for an account the version that it gets.
Change = tuple[str, int, str, int]


def change_of(record: Record) -> Change:
    return record.table, record.key, record.op, (record.row or {}).get("version", 0)


def archived(history: History) -> Iterator[tuple[Change, Row]]:
    """The changes of the archive, each with a row of its burst."""
    for table, rows in history.tables.items():
        for key, row in rows.items() if table.startswith(ARCHIVE) else ():
            yield (table, key, "c", 0), row
            if key % ENTRIES_MAX == 0:
                yield from (((table, key + FLEETING, op, 0), row) for op in ("c", "d", "tombstone"))


def early_changes(history: History) -> set[Change]:
    return {change for change, row in archived(history) if row["early"]}


def committed_changes(history: History) -> dict[Change, int]:
    """Every change that the database committed, with its transaction."""
    changes: dict[Change, int] = {change: row["txn"] for change, row in archived(history)}
    for key, entry in history.tables["ledger"].items():
        transaction = entry["txn"]
        if transaction is None:
            continue
        changes["ledger", key, "c", 0] = transaction
        if entry["payer"] is not None:
            changes["accounts", entry["payer"], "u", entry["payer_version"]] = transaction
            changes["accounts", entry["payee"], "u", entry["payee_version"]] = transaction
            changes["cards", entry["old_card"], "d", 0] = transaction
            changes["cards", entry["old_card"], "tombstone", 0] = transaction
            changes["cards", transaction, "c", 0] = transaction
    return changes


def logged(history: History) -> Iterator[Record]:
    """The records of the tables whose every change is known."""
    return (record for record in history.records if not record.table.startswith(MIGRATED))


def streamed(history: History) -> Counter[Change]:
    return Counter(change_of(record) for record in logged(history) if record.op != "r")


class UnknownBoundaries(Exception):
    pass


def kafka_transactions(history: History) -> list[list[Record]]:
    """The records of each committed Kafka transaction.

    A transaction ends with a marker in each of its partitions. A marker takes up an offset, so a
    partition's records fall into one gapless run for each transaction that the coordinator lists
    the partition in. Only a late copy of a request can list a partition that then gets no record.
    That is taken to be so where its next run has a change of a later Kafka transaction.
    """
    runs: dict[Partition, deque[list[Record]]] = defaultdict(deque)
    for record in history.records:
        found = runs[record.table, record.partition]
        if not found or found[-1][-1].offset + 1 != record.offset:
            found.append([])
        found[-1].append(record)
    listed = Counter(partition for commit in history.commits for partition in commit)
    for partition in sorted({*runs, *listed}):
        if len(runs[partition]) > listed[partition]:
            raise UnknownBoundaries(
                f"{partition} has {len(runs[partition])} runs of records "
                f"for {listed[partition]} commits"
            )
    spare = {partition: listed[partition] - len(runs[partition]) for partition in listed}
    changes = committed_changes(history)

    def sources(run: list[Record]) -> set[int]:
        found = (changes.get(change_of(record)) for record in run if record.op != "r")
        return {transaction for transaction in found if transaction is not None}

    certain = {partition: iter(found) for partition, found in runs.items() if not spare[partition]}
    places = {
        transaction: index
        for index, commit in enumerate(history.commits)
        for partition in commit
        if partition in certain
        for transaction in sources(next(certain[partition]))
    }

    def take(partition: Partition, index: int) -> list[Record]:
        left = runs[partition]
        if spare[partition] and (
            not left or any(places.get(source, index) > index for source in sources(left[0]))
        ):
            spare[partition] -= 1
            return []
        return left.popleft()

    return [
        [record for partition in sorted(commit) for record in take(partition, index)]
        for index, commit in enumerate(history.commits)
    ]


def nothing_lost(history: History) -> Iterator[str]:
    owed = committed_changes(history).keys() - early_changes(history)
    for change in sorted(owed - streamed(history).keys()):
        yield f"{change} is in no topic"


def no_silent_miss(history: History) -> Iterator[str]:
    """An insert into a table that is not yet published is streamed, if the user's rights allow.

    If they do not, the backfill owes the rows that stay, and the miss of any other is reported.
    """
    missed = Counter(
        table
        for table, key, op, _ in early_changes(history) - streamed(history).keys()
        if op == "c" and (history.sees_early_rows or key not in history.tables[table])
    )
    lines = (line for text in history.logs.values() for line in text.splitlines())
    reports = [line for line in lines if MISS_REPORT in line]
    for table, inserts in sorted(missed.items()):
        if history.sees_early_rows:
            yield f"{inserts} inserts into {table} from before its discovery were not streamed"
        elif not any(table in report for report in reports):
            yield f"{inserts} inserts into {table} were missed, and no log says so"


def nothing_doubled(history: History) -> Iterator[str]:
    changes = streamed(history)
    for change, times in changes.items():
        if times > 1:
            yield f"{change} came {times} times"
    reads = Counter((record.table, record.key) for record in logged(history) if record.op == "r")
    for (table, key), times in reads.items():
        backfills = 1 + history.requests.get(table, 0)
        is_new = table in history.new_tables and (table, key, "c", 0) in changes
        lookups = 1 if history.looks_up_new_rows and is_new else 0
        if times > backfills + lookups:
            yield f"{table} {key} was read {times} times in {backfills} backfills"


def nothing_invented(history: History) -> Iterator[str]:
    for change in sorted(streamed(history).keys() - committed_changes(history).keys()):
        yield f"{change} never committed"


def order_per_key(history: History) -> Iterator[str]:
    def age(record: Record) -> tuple[int, int]:
        return {"d": 1, "tombstone": 2}.get(record.op, 0), change_of(record)[3]

    latest: dict[tuple[str, int], Record] = {}
    for record in logged(history):
        if before := latest.get((record.table, record.key)):
            if before.partition != record.partition:
                yield f"{record.table} {record.key} is in two partitions"
            # A backfill may repeat the latest state, and nothing else may.
            elif age(record) < age(before) or (age(record) == age(before) and record.op != "r"):
                yield f"{change_of(record)} follows {change_of(before)} at offset {record.offset}"
        latest[record.table, record.key] = record


def no_split_transaction(history: History) -> Iterator[str]:
    # A delete that the log did not carry is made up for later, by a lookup.
    late = {change for change in early_changes(history) if change[2] != "c"}
    changes = {
        change: txn for change, txn in committed_changes(history).items() if change not in late
    }
    homes: dict[int, set[int]] = defaultdict(set)
    for number, records in enumerate(kafka_transactions(history)):
        for record in records:
            if (transaction := changes.get(change_of(record))) is not None:
                homes[transaction].add(number)
    for transaction, numbers in homes.items():
        if len(numbers) > 1:
            yield f"transaction {transaction} is in the Kafka transactions {sorted(numbers)}"


def balances_sum(history: History) -> Iterator[str]:
    """An account that the backfill has yet to deliver counts with what the ledger gives it."""
    booked = dict.fromkeys(history.tables["accounts"], OPENING_BALANCE)
    balances: dict[int, int] = {}
    for number, records in enumerate(kafka_transactions(history)):
        for record in records:
            if record.row and record.table == "accounts":
                balances[record.key] = record.row["balance"]
            elif record.row and record.op == "c" and record.row.get("payer") is not None:
                booked[record.row["payer"]] -= record.row["amount"]
                booked[record.row["payee"]] += record.row["amount"]
        if excess := sum((booked | balances).values()) - OPENING_BALANCE * len(booked):
            yield f"the balances are off by {excess} after Kafka transaction {number}"
        elif not balances.items() <= booked.items():
            yield f"the balances and the ledger disagree after Kafka transaction {number}"


def healing_goes_forward(history: History) -> Iterator[str]:
    """No row gets an older version, or moves, and nothing is left for a person."""
    latest: dict[int, tuple[int, int]] = {}
    for record in (record for record in history.records if record.table == MIGRATED):
        partition, version = latest.get(record.key, (record.partition, 0))
        now = record.row["version"] if record.row else version
        if partition != record.partition or now < version:
            yield f"{MIGRATED} {record.key} went back or moved at offset {record.offset}"
        latest[record.key] = partition, now
    for text in history.logs.values():
        yield from (line for line in text.splitlines() if "drift in table" in line)


def topic_equals_table(history: History) -> Iterator[str]:
    return differences(history.records, history.tables)


def differences(records: list[Record], tables: dict[str, dict[int, Row]]) -> Iterator[str]:
    folded: dict[tuple[str, int], Row | None] = {
        (record.table, record.key): record.row for record in records
    }
    for table, rows in tables.items():
        for key, row in rows.items():
            copy = folded.pop((table, key), None)
            # A record lacks the columns that were added since, and has those that were dropped.
            if copy is None or any(copy.get(name) != value for name, value in row.items()):
                yield f"{table} {key} is {row}, and its topic has {copy}"
    for (table, key), copy in folded.items():
        if copy is not None:
            yield f"{table} {key} is only in its topic"


def no_canary(history: History) -> Iterator[str]:
    for name, text in history.logs.items():
        for number, line in enumerate(text.splitlines(), 1):
            if CANARY_FORMS.search(line):
                yield f"line {number} of {name}: {line[:200]}"


def progress(history: History) -> Iterator[str]:
    for what, seconds in history.waits:
        if seconds > PROGRESS_SECONDS:
            yield f"waited {seconds:.0f} s after the last fault for {what}"


def no_halt(history: History) -> Iterator[str]:
    return iter(history.exits)


def footprint_levels(history: History) -> dict[str, tuple[float, float]]:
    """The medians of the second and the last quarter of the run. The first is for warming up."""
    samples = history.footprints or []
    quarter = len(samples) // 4
    return {
        name: (
            median(getattr(sample, name) for sample in samples[quarter : 2 * quarter]),
            median(getattr(sample, name) for sample in samples[-quarter:]),
        )
        for name in (GROWTH_MAX if len(samples) >= FOOTPRINTS_MIN else ())
    }


def flat_footprint(history: History) -> Iterator[str]:
    for name, (early, late) in footprint_levels(history).items():
        if late - early > GROWTH_MAX[name]:
            yield f"{name} grew from {early:.0f} to {late:.0f}"


def enough_evidence(history: History) -> Iterator[str]:
    """A run must not pass for want of anything to judge."""
    ledger = history.tables["ledger"].values()
    shapes = {tuple(r.row) for r in history.records if r.row and r.table == "accounts"}
    evidence = {
        "a fault": history.faults,
        "a wait for progress": history.waits,
        "a log": any(history.logs.values()),
        "a transfer": any(entry["payer"] is not None for entry in ledger),
        "a large transaction": any(entry["txn"] and entry["payer"] is None for entry in ledger),
        "a backfilled row": any(record.op == "r" for record in history.records),
        "a schema change": len(shapes) > 1,
        "a row of a megabyte": any(row["size"] >= MEGABYTE for _, row in archived(history)),
        "a new table with rows": any(history.tables[table] for table in history.new_tables),
        "a healed row": any(record.is_healed for record in history.records),
        "enough footprints": history.footprints is None or footprint_levels(history),
    }
    return (f"the run lacks {what}" for what, found in evidence.items() if not found)


ASSERTIONS: tuple[Callable[[History], Iterator[str]], ...] = (
    nothing_lost,
    no_silent_miss,
    nothing_doubled,
    nothing_invented,
    order_per_key,
    no_split_transaction,
    balances_sum,
    healing_goes_forward,
    topic_equals_table,
    no_canary,
    progress,
    no_halt,
    flat_footprint,
    enough_evidence,
)


def check(history: History) -> dict[str, list[str]]:
    """The complaints of each assertion that does not hold."""
    failed = {}
    for assertion in ASSERTIONS:
        try:
            complaints = list(assertion(history))
        except UnknownBoundaries as error:
            complaints = [str(error)]
        if complaints:
            failed[assertion.__name__] = complaints
    return failed
