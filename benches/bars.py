"""The bar and the goal of each figure, and the verdict on what was measured."""

import statistics
from dataclasses import dataclass
from fractions import Fraction

from benches.results import OURS, PLAIN, TENTH, THEIRS, UNITS, Measured, number


@dataclass(frozen=True)
class Bar:
    """`bar` and `goal` are for rowferry's figure over that of `against`, or for the figure."""

    work: str
    cases: str
    figure: str
    bar: str
    goal: str | None = None
    against: str | None = THEIRS

    @property
    def more_is_better(self) -> bool:
        return self.figure == "rate"

    def show(self, threshold: str) -> str:
        if self.against is None:
            return f"{threshold} {UNITS[self.figure]}"
        return threshold if "/" in threshold else f"{threshold}\N{MULTIPLICATION SIGN}"


HEADLINE = [
    Bar("Drain, 1,000 rows a transaction", "drain", "rate", "4", "6"),
    Bar("Drain, one-row transactions", "small", "rate", "3", "5"),
    Bar("Backfill of one table", "backfill", "rate", "5.5", "10"),
    Bar("MySQL drain", "mysql-drain", "rate", "3", "8"),
    Bar("MySQL backfill", "mysql-backfill", "rate", "5", "10"),
    Bar("CPU, drain", "drain", "cpu", "1/6", "1/12"),
    Bar("CPU, backfill", "backfill", "cpu", "1/6", "1/12"),
    Bar("Peak resident memory", "drain small backfill", "peak", "1/10", "1/25"),
    Bar("Commit to consumer, p50", "latency", "p50", "1/2", "1/3"),
    Bar("Commit to consumer, p99", "latency", "p99", "1/2", "1/3"),
    Bar("Start after SIGKILL to the next row", "restart", "seconds", "1/10", "1/25"),
]
FURTHER = [
    Bar("JSON output", "json", "rate", "3", "5"),
    Bar("The flattening transform", "flatten", "rate", "3", "5"),
    Bar("20 ms of round trip to Kafka", "distant", "rate", "3", "5"),
    Bar("Updates with full old rows", "updates", "rate", "3", "5"),
    Bar("Rows of 100 columns", "wide", "rate", "3", "5"),
    Bar("Rows of 100 kB", "heavy", "rate", "3", "5"),
    Bar("Updates of one row that leave 3 kB alone", "toast", "rate", "3", "5"),
    Bar("Transaction metadata, two rows a transaction", "metadata", "rate", "4", "6"),
    Bar("An outbox with expanded JSON payloads", "outbox", "rate", "5", "8"),
    Bar("Backfill with random UUID keys", "random-keys", "rate", "5.5", "10"),
    Bar("1,000 tables, as JSON", "spread", "rate", "3", "5"),
]
# What is above ten, and above one, is room for noise.
ALONE = [
    Bar("Time for ten times the backlog", "tenfold", "seconds", "11", against=TENTH),
    Bar("Memory at ten times the backlog", "tenfold", "peak", "1.2", against=TENTH),
    Bar("CPU of an idle pipeline", "at-rest", "busy", "1", against=None),
]
TRANSFORMS = [
    Bar("A chain of six transforms", "transformed", "rate", "0.8", against=PLAIN),
    Bar("A scripted filter and router", "scripted", "rate", "0.5", against=PLAIN),
]
BARS = HEADLINE + FURTHER + ALONE + TRANSFORMS


@dataclass(frozen=True)
class Summary:
    value: float
    runs: list[float]

    def __str__(self) -> str:
        spread = f" ({number(min(self.runs))} to {number(max(self.runs))})"
        return number(self.value) + (spread if len(self.runs) > 1 else "")


@dataclass(frozen=True)
class Verdict:
    bar: Bar
    ours: Summary
    theirs: Summary | None
    limits: dict[str, Summary]

    @property
    def score(self) -> float:
        return self.ours.value / self.theirs.value if self.theirs else self.ours.value

    def reaches(self, threshold: str) -> bool:
        least_or_most = Fraction(threshold)
        return (
            self.score >= least_or_most if self.bar.more_is_better else self.score <= least_or_most
        )

    @property
    def is_met(self) -> bool:
        return self.reaches(self.bar.bar)

    @property
    def ratio(self) -> str:
        if not self.theirs:
            return ""
        if "/" in self.bar.bar and 0 < self.score <= 0.5:
            return f"1/{number(1 / self.score)}"
        return f"{number(self.score)}\N{MULTIPLICATION SIGN}"


def judge(bar: Bar, results: dict[str, Measured]) -> Verdict | None:
    """None if what it needs was not measured."""
    values: dict[str, list[float]] = {}
    for case in bar.cases.split():
        for who, runs in results[case].runs.items() if case in results else []:
            if found := [run[bar.figure] for run in runs if bar.figure in run]:
                values.setdefault(who, []).extend(found)
    if OURS not in values or (bar.against and bar.against not in values):
        return None
    summaries = {who: Summary(statistics.median(runs), runs) for who, runs in values.items()}
    # A JVM keeps the heap of its earlier runs, so only its least peak is surely this work's.
    if bar.figure == "peak" and bar.against == THEIRS:
        summaries[OURS] = Summary(max(values[OURS]), values[OURS])
        summaries[THEIRS] = Summary(min(values[THEIRS]), values[THEIRS])
    return Verdict(bar, summaries.pop(OURS), summaries.pop(bar.against or "", None), summaries)


def verdicts(bars: list[Bar], results: dict[str, Measured]) -> list[Verdict]:
    return [verdict for bar in bars if (verdict := judge(bar, results))]
