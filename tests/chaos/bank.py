"""The load: transfers, schema changes, transactions too large for memory, the archive, and
statements that log no rows."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from threading import Event

from .archive import Archive
from .databases import Database, Session, SessionLost
from .history import ACCOUNT_BASE, CANARY, ENTRIES_MAX, OPENING_BALANCE
from .migrations import Migrations
from .tasks import Task, join_all
from .variety import any_sizes, large_sizes

TABLES = ("accounts", "cards", "ledger")
ACCOUNTS = 100
OLD_ENTRIES = 100
TELLERS = 2
# Twice ACCOUNTS of these outgrow what rowferry holds in memory, and one of its batches.
PAGE = f"repeat('{CANARY} ', 6000)"
EXTRA = "extra_"
EXTRA_COLUMNS_MAX = 3
SCHEMA_CHANGE_SECONDS = 10
LARGE_TRANSACTION_SECONDS = 45
BURST_SECONDS = 8
WRITES_BETWEEN_MIGRATIONS = 12
RECONNECT_SECONDS = 0.5


def opening_statements() -> list[str]:
    numbers = range(1, ACCOUNTS + 1)
    accounts = (f"({ACCOUNT_BASE + n}, {OPENING_BALANCE}, 0, '{CANARY} {n}')" for n in numbers)
    cards = (f"({-n}, {ACCOUNT_BASE + n}, '{CANARY}')" for n in numbers)
    entries = (f"({-n}, '{CANARY} {n}')" for n in range(1, OLD_ENTRIES + 1))
    return [
        """CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL,
               version bigint NOT NULL, owner text NOT NULL)""",
        "CREATE TABLE cards (id bigint PRIMARY KEY, account bigint NOT NULL UNIQUE, pin text)",
        """CREATE TABLE ledger (id bigint PRIMARY KEY, txn bigint, amount bigint,
               payer bigint, payer_version bigint, payee bigint, payee_version bigint,
               old_card bigint, memo text NOT NULL)""",
        f"INSERT INTO accounts VALUES {', '.join(accounts)}",
        f"INSERT INTO cards VALUES {', '.join(cards)}",
        f"INSERT INTO ledger (id, memo) VALUES {', '.join(entries)}",
    ]


def transfer(random: Random, txn: int, also_set: str = "") -> list[str]:
    """Moves money, replaces the payer's card, and enters all of that in the ledger."""
    payer, payee = (ACCOUNT_BASE + n for n in random.sample(range(1, ACCOUNTS + 1), 2))
    amount = random.randint(1, 100)
    return [
        # In the order of their keys, so that no two transfers deadlock.
        *(
            f"""UPDATE accounts SET balance = balance + {change}, version = version + 1{also_set}
                WHERE id = {account}"""
            for account, change in sorted([(payer, -amount), (payee, amount)])
        ),
        f"""INSERT INTO ledger
            SELECT {txn * ENTRIES_MAX}, {txn}, {amount}, payer.id, payer.version,
                   payee.id, payee.version, cards.id, '{CANARY} {txn}'
            FROM accounts payer, accounts payee, cards
            WHERE payer.id = {payer} AND payee.id = {payee} AND cards.account = {payer}""",
        f"DELETE FROM cards WHERE account = {payer}",
        f"INSERT INTO cards VALUES ({txn}, {payer}, '{CANARY}')",
    ]


def pages(txn: int, part: int) -> str:
    first = txn * ENTRIES_MAX + part * ACCOUNTS
    return f"""INSERT INTO ledger (id, txn, memo)
               SELECT id - {ACCOUNT_BASE} + {first}, {txn}, {PAGE} FROM accounts"""


class Bank:
    def __init__(self, database: Database, seed: str, per_second: float, log: Path) -> None:
        self._database = database
        self._seed = seed
        self._per_second = per_second
        self._log = log
        self._ids = count(1)
        self._closing = Event()
        self._schema_change_due = Event()
        self._has_written_large = False
        self._clerks: list[Task] = []
        self._busy = Event()
        self._busy.set()
        self._has_new_table = False
        self.archive = Archive(database)
        self._has_migrated = False
        self._migrations = Migrations(database, self.next_id)
        others = [*self.archive.opening_statements(), *self._migrations.opening_statements()]
        database.create([*opening_statements(), *others])

    def open(self) -> None:
        jobs = [self._change_schema, self._write_large, self._file, *[self._tell] * TELLERS]
        jobs.append(self._migrate)
        self._clerks = [
            Task(partial(self._work, job, Random(f"{self._seed} {number}")))
            for number, job in enumerate(jobs)
        ]

    def close(self) -> None:
        for event in (self._closing, self._schema_change_due):
            event.set()
        join_all(self._clerks)

    def last_transfer(self) -> int:
        txn = self.next_id()
        self._database.run("BEGIN", *transfer(Random(self._seed), txn), "COMMIT")
        return txn

    def next_id(self) -> int:
        """A transaction with a higher id begins after this call."""
        return next(self._ids)

    @contextmanager
    def idle(self) -> Iterator[None]:
        """No clerk begins anything while this lasts."""
        self._busy.clear()
        try:
            yield
        finally:
            self._busy.set()

    def is_idle(self) -> bool:
        return not self._busy.is_set()

    def change_schema_now(self) -> None:
        self._schema_change_due.set()

    def _work(self, job: Callable[[Session, Random], None], random: Random) -> None:
        while not self._closing.is_set():
            try:
                with closing(self._database.connect()) as session:
                    while self._busy.wait() and not self._closing.is_set():
                        job(session, random)
            except SessionLost as lost:
                with self._log.open("a") as log:
                    print(time.strftime("%T"), job.__name__, lost, file=log)
                self._closing.wait(RECONNECT_SECONDS)

    def _tell(self, session: Session, random: Random) -> None:
        end = "ROLLBACK" if random.random() < 0.05 else "COMMIT"
        session.run("BEGIN", *transfer(random, self.next_id()), end)
        self._closing.wait(random.expovariate(self._per_second / TELLERS))

    def _change_schema(self, session: Session, random: Random) -> None:
        """Adds a column and writes to it, or drops the oldest that was added."""
        columns = session.run(self._database.impatience, self._database.columns_query("accounts"))
        extras = [name for name in columns if name.startswith(EXTRA)]
        also_set = ""
        if len(extras) >= EXTRA_COLUMNS_MAX:
            session.run(f"ALTER TABLE accounts DROP COLUMN {extras[0]}")
        else:
            column = f"{EXTRA}{self.next_id()}"
            session.run(f"ALTER TABLE accounts ADD COLUMN {column} text")
            also_set = f", {column} = '{CANARY}'"
        session.run("BEGIN", *transfer(random, self.next_id(), also_set), "COMMIT")
        self._schema_change_due.wait(SCHEMA_CHANGE_SECONDS)
        self._schema_change_due.clear()

    def _file(self, session: Session, random: Random) -> None:
        """Writes a burst to a table that is new, empty or quiet. The first goes to a new one."""
        archive = self.archive
        kind = random.choice(("new", "empty", "quiet", "quiet")) if self._has_new_table else "new"
        if kind == "quiet":
            table, sizes = archive.quiet_table(0), any_sizes(random)
        else:
            table = archive.new_table(session) if kind == "new" else archive.empty_table(session)
            sizes = random.choice((large_sizes, any_sizes))(random)
        if table:
            archive.write(session, random, table, self.next_id(), sizes)
            self._has_new_table = True
        self._closing.wait(random.uniform(0, 2) * BURST_SECONDS)

    def _migrate(self, session: Session, random: Random) -> None:
        """The writes come while the last statement is being healed."""
        for _ in range(random.randrange(WRITES_BETWEEN_MIGRATIONS, 2 * WRITES_BETWEEN_MIGRATIONS)):
            if self._closing.wait(random.random()) or self.is_idle():
                return
            if random.random() < 0.3:
                self._migrations.write(session, random)
        self._migrations.migrate(session, random, not self._has_migrated)
        self._has_migrated = True

    def _write_large(self, session: Session, random: Random) -> None:
        """Other transactions commit in the middle of it, and a part or all of it is undone."""
        txn = self.next_id()
        is_undone = self._has_written_large and random.random() < 0.25
        session.run(
            "BEGIN",
            pages(txn, 0),
            "SAVEPOINT part",
            pages(txn, 1),
            self._database.short_sleep,
            "ROLLBACK TO SAVEPOINT part",
            *transfer(random, txn),
            pages(txn, 2),
            "ROLLBACK" if is_undone else "COMMIT",
        )
        self._has_written_large = True
        self._closing.wait(random.uniform(0.5, 1.5) * LARGE_TRANSACTION_SECONDS)
