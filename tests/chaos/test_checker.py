"""Each assertion passes a sound history, and fails one that is doctored against it."""

import struct
import unittest
from collections import Counter
from collections.abc import Callable
from typing import Any

from .checker import ASSERTIONS, FOOTPRINTS_MIN, MISS_REPORT, check
from .coordinator_log import COMPLETE_COMMIT, PREPARE_COMMIT, CoordinatorLog
from .history import ACCOUNT_BASE, MIGRATED, Footprint, History, Partition, Record, Row
from .variety import MEGABYTE

# A table, a key, an operation and a row.
Event = tuple[str, int, str, Row | None]
Commits = list[list[Event]]
Doctor = Callable[[Commits], object]

LEVEL = Footprint(40 << 20, 30, 20)


def account(key: int, op: str, balance: int, version: int, **extra: Any) -> Event:
    return "accounts", key, op, {"id": key, "balance": balance, "version": version, **extra}


def entry(key: int, op: str, txn: int | None, **transfer: int) -> Event:
    return "ledger", key, op, {"id": key, "txn": txn, "payer": None, **transfer}


def file(key: int, op: str = "c", early: int = 0) -> Event:
    row = {"id": key, "txn": key // 1000, "early": early, "size": MEGABYTE, "memo": "digest"}
    return "files_003", key, op, row


def migrated(op: str, version: int) -> Event:
    return MIGRATED, 1, op, {"id": 1, "version": version}


def fleeting(txn: int, early: int = 0) -> list[Event]:
    key = txn * 1000 + 999
    return [file(key, early=early), *(("files_003", key, op, None) for op in ("d", "tombstone"))]


def transfer(txn: int, old_card: int, **extra: Any) -> list[Event]:
    """The one that gives both accounts the version `txn`, and moves 10 from the first."""
    parties = {"payer": 1, "payer_version": txn, "payee": 2, "payee_version": txn}
    return [
        account(1, "u", 1000 - 10 * txn, txn, **extra),
        account(2, "u", 1000 + 10 * txn, txn, **extra),
        entry(txn * 1000, "c", txn, amount=10, old_card=old_card, **parties),
        ("cards", old_card, "d", None),
        ("cards", old_card, "tombstone", None),
        ("cards", txn, "c", {"id": txn}),
    ]


def sound() -> Commits:
    return [
        [account(1, "r", 1000, 0), entry(-1, "r", None), ("cards", -1, "r", {"id": -1})],
        transfer(1, old_card=-1),
        [
            file(8000, early=1),
            file(9000),
            file(9001),
            *fleeting(8, early=1),
            *fleeting(9),
            account(2, "r", 1010, 1),
            account(3, "r", 1000, 0),
        ],
        [*transfer(2, old_card=1), entry(2001, "c", 2), entry(2002, "c", 2)],
        [*transfer(3, old_card=2, extra="x"), migrated("c", 5), migrated("r", 6)],
    ]


def history(doctor: Doctor = len) -> History:
    """The tables are those of the sound commits, and the topics those of the doctored ones."""
    made = History(
        tables={"accounts": {}, "cards": {}, "ledger": {}, "files_003": {}, MIGRATED: {}},
        new_tables={"files_003"},
        logs={"log": "streaming from 0/1"},
        faults=["kill rowferry"],
        waits=[("a transfer", 29.9)],
        footprints=[LEVEL] * FOOTPRINTS_MIN,
    )
    for table, key, _, row in (event for commit in sound() for event in commit):
        made.tables[table].pop(key, None)
        if row:
            made.tables[table][key] = row
    commits = sound()
    doctor(commits)
    offsets: Counter[Partition] = Counter()
    for commit in commits:
        partitions = set()
        for table, key, op, row in commit:
            partition = table, key % 2 if table == "accounts" else 0
            is_healed = (table, op) == (MIGRATED, "r")
            made.records.append(Record(*partition, offsets[partition], key, op, row, is_healed))
            offsets[partition] += 1
            partitions.add(partition)
        offsets.update(partitions)
        made.commits.append(partitions)
    return made


def split(commits: Commits, number: int, at: int) -> None:
    commits[number : number + 1] = commits[number][:at], commits[number][at:]


def swap(commits: Commits, first: int, second: int) -> None:
    commits[first], commits[second] = commits[second], commits[first]


def replace(commit: list[Event], at: int, event: Event) -> None:
    commit[at] = event


def alter(event: Event, **values: Any) -> None:
    (event[3] or {}).update(values)


class Checker(unittest.TestCase):
    def fails(self, doctored: History, *assertions: str) -> None:
        self.assertEqual(set(check(doctored)), set(assertions))

    def test_a_sound_history_passes(self) -> None:
        self.fails(history())
        self.fails(history(lambda commits: commits[3].extend(commits.pop())))

    def test_every_assertion_has_a_test(self) -> None:
        for assertion in ASSERTIONS:
            self.assertTrue(hasattr(self, f"test_{assertion.__name__}"), assertion.__name__)

    def test_nothing_lost(self) -> None:
        self.fails(history(lambda commits: commits[1].pop(4)), "nothing_lost")
        self.fails(history(lambda commits: commits[1].pop()), "nothing_lost")
        whole = history(lambda commits: commits.pop())
        self.fails(whole, "nothing_lost", "topic_equals_table", "enough_evidence")

    def test_a_loss_that_a_backfill_covers_up_is_still_one(self) -> None:
        def cover(commits: Commits) -> None:
            commits[3][-1] = entry(2002, "r", 2)

        self.fails(history(cover), "nothing_lost")

    def test_the_first_record_of_a_new_topic_is_owed(self) -> None:
        self.fails(history(lambda commits: commits[2].pop(1)), "nothing_lost", "topic_equals_table")
        covered = history(lambda commits: replace(commits[2], 1, file(9000, "r")))
        covered.sees_early_rows = False
        self.fails(covered, "nothing_lost")

    def test_no_silent_miss(self) -> None:
        def miss(commits: Commits) -> None:
            del commits[2][3:6]

        backfilled = history(lambda commits: replace(commits[2], 0, file(8000, "r", early=1)))
        self.fails(backfilled, "no_silent_miss")
        backfilled.sees_early_rows = False
        self.fails(backfilled)
        missed = history(miss)
        missed.logs["other"] = f"public.files_003: {MISS_REPORT}"
        self.fails(missed, "no_silent_miss")
        missed.sees_early_rows = False
        self.fails(missed)
        missed.logs["other"] = f"public.files_004: {MISS_REPORT}"
        self.fails(missed, "no_silent_miss")

    def test_only_an_early_delete_may_come_late(self) -> None:
        def put_off(at: int) -> History:
            return history(lambda commits: commits.append([commits[2].pop(at), commits[2].pop(at)]))

        self.fails(put_off(4))
        self.fails(put_off(7), "no_split_transaction")
        never = history(lambda commits: [commits[2].pop(4), commits[2].pop(4)])
        self.fails(never, "topic_equals_table")

    def test_a_reported_miss_does_not_excuse_the_backfill(self) -> None:
        lost = history(lambda commits: commits[2].pop(0))
        lost.sees_early_rows = False
        lost.logs["other"] = f"public.files_003: {MISS_REPORT}"
        self.fails(lost, "topic_equals_table")

    def test_a_burst_comes_once_whole_and_unchanged(self) -> None:
        twice = history(lambda commits: commits[2].append(file(8000, early=1)))
        self.fails(twice, "nothing_doubled", "order_per_key")
        self.fails(history(lambda commits: split(commits, 2, 2)), "no_split_transaction")
        self.fails(history(lambda commits: alter(commits[2][1], memo="")), "topic_equals_table")

    def test_nothing_doubled(self) -> None:
        twice = history(lambda commits: commits[3].append(commits[3][-1]))
        self.fails(twice, "nothing_doubled", "order_per_key")
        read_twice = history(lambda commits: commits.append([entry(-1, "r", None)]))
        self.fails(read_twice, "nothing_doubled")
        read_twice.requests["ledger"] = 1
        self.fails(read_twice)

    def test_a_streamed_row_of_a_new_table_may_be_looked_up_once(self) -> None:
        def read(times: int, event: Event) -> History:
            made = history(lambda commits: commits.append([event] * times))
            made.looks_up_new_rows = True
            return made

        looked_up = read(2, file(8000, "r", early=1))
        self.fails(looked_up)
        looked_up.looks_up_new_rows = False
        self.fails(looked_up, "nothing_doubled")
        self.fails(read(3, file(8000, "r", early=1)), "nothing_doubled")
        self.fails(read(2, entry(2001, "r", 2)), "nothing_doubled")

    def test_nothing_invented(self) -> None:
        undone = history(lambda commits: commits[3].append(entry(2003, "c", 2)))
        self.fails(undone, "nothing_invented", "topic_equals_table")

    def test_order_per_key(self) -> None:
        def delete_before_insert(commits: Commits) -> None:
            commits[3].extend(commits.pop())
            commits[3].append(commits[3].pop(5))

        self.fails(history(delete_before_insert), "order_per_key", "topic_equals_table")
        stale_read = history(lambda commits: commits[3].insert(0, account(1, "r", 1000, 0)))
        stale_read.requests["accounts"] = 1
        self.fails(stale_read, "order_per_key")
        early_read = history(lambda commits: commits[3].insert(0, account(1, "r", 980, 2)))
        early_read.requests["accounts"] = 1
        self.fails(early_read, "order_per_key")
        self.assertIn("order_per_key", check(history(lambda commits: swap(commits, 3, 4))))
        moved = history()
        moved.records[0] = moved.records[0]._replace(partition=7)
        moved.commits[0] ^= {("accounts", 1), ("accounts", 7)}
        self.fails(moved, "order_per_key")

    def test_no_split_transaction(self) -> None:
        self.fails(history(lambda commits: split(commits, 3, -1)), "no_split_transaction")
        # Each partition has its part in one piece, so only the coordinator's log shows this.
        self.fails(history(lambda commits: split(commits, 1, 3)), "no_split_transaction")

    def test_a_partition_that_is_listed_and_gets_no_record_hides_no_split(self) -> None:
        spare = history()
        spare.commits[0].add(("accounts", 0))
        self.fails(spare)
        late = history(lambda commits: commits[4].insert(0, commits[3].pop(1)))
        late.commits[3].add(("accounts", 0))
        self.fails(late, "no_split_transaction", "balances_sum")

    def test_records_that_the_coordinator_does_not_account_for_fail(self) -> None:
        unlisted = history()
        unlisted.commits.pop()
        self.fails(unlisted, "no_split_transaction", "balances_sum")

    def test_balances_sum(self) -> None:
        def shift(commits: Commits) -> None:
            alter(commits[3][0], balance=979)
            alter(commits[3][1], balance=1021)

        self.fails(history(lambda commits: alter(commits[1][0], balance=991)), "balances_sum")
        self.fails(history(shift), "balances_sum")
        half = history(lambda commits: split(commits, 3, 1))
        self.fails(half, "balances_sum", "no_split_transaction")

    def test_topic_equals_table(self) -> None:
        doctors: list[Doctor] = [
            lambda commits: commits[2].pop(),
            lambda commits: alter(commits[4][0], extra="y"),
            lambda commits: commits[0].append(("cards", -2, "r", {"id": -2})),
        ]
        for doctor in doctors:
            self.fails(history(doctor), "topic_equals_table")

    def test_no_canary(self) -> None:
        for leak in ("a CANARY", "43414E415259", "[67, 65, 78, 65, 82, 89]", ACCOUNT_BASE + 7):
            leaky = history()
            leaky.logs["other"] = f"fine\nat {leak}"
            self.fails(leaky, "no_canary")

    def test_progress(self) -> None:
        slow = history()
        slow.waits.append(("a transfer", 30.1))
        self.fails(slow, "progress")

    def test_healing_goes_forward(self) -> None:
        older = history(lambda commits: commits[-1].insert(-1, migrated("r", 4)))
        self.fails(older, "healing_goes_forward")
        drifted = history()
        drifted.logs["log"] += "\ndrift in table public.migrated: it was truncated"
        self.fails(drifted, "healing_goes_forward")

    def test_no_halt(self) -> None:
        halted = history()
        halted.exits.append("ended with 3")
        self.fails(halted, "no_halt")

    def test_flat_footprint(self) -> None:
        for name, step in {"resident_bytes": 1 << 20, "descriptors": 1, "threads": 1}.items():
            leaky = history()
            leaky.footprints = [
                LEVEL._replace(**{name: getattr(LEVEL, name) + step * n}) for n in range(40)
            ]
            self.fails(leaky, "flat_footprint")
        spiky = history()
        spiky.footprints = [Footprint(0, 0, 0)] * 10 + [LEVEL] * 29 + [Footprint(1 << 30, 99, 99)]
        self.fails(spiky)

    def test_enough_evidence(self) -> None:
        for part in ("faults", "waits", "logs", "footprints", "new_tables"):
            idle = history()
            getattr(idle, part).clear()
            self.fails(idle, "enough_evidence")
        empty = History(tables={"accounts": {}, "ledger": {}})
        self.assertEqual(len(check(empty)["enough_evidence"]), 10)


class Coordinator(unittest.TestCase):
    def test_only_a_commit_that_stood_counts_and_only_once(self) -> None:
        prepare_abort, complete_abort = 3, 5
        log = CoordinatorLog()
        for status, index in [
            *((PREPARE_COMMIT, 1), (PREPARE_COMMIT, 1), (COMPLETE_COMMIT, 0), (COMPLETE_COMMIT, 0)),
            *((PREPARE_COMMIT, 2), (prepare_abort, 2), (complete_abort, 0)),
            (PREPARE_COMMIT, 3),
        ]:
            value = struct.pack(">hqhibih1sii", 0, 7, 0, 1000, status, 1, 1, b"t", 1, index)
            log.add(b"\0\0\0\2id", value)
        self.assertEqual(log.commits("id"), [{("t", 1)}, {("t", 3)}])
