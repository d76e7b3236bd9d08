"""Redraws the tables and the chart of docs/performance.md from the saved results."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from benches import chart, results
from benches.bars import ALONE, FURTHER, HEADLINE, TRANSFORMS, Bar, Verdict, judge, verdicts
from benches.results import OURS, THEIRS, UNITS, Measured, number

PAGE = Path("docs/performance.md")
BEGIN = "<!-- From here to the next mark is generated: ./dev bench --redraw -->\n"
END = "<!-- The end of what is generated. -->\n"
SHARED_READS = {"backfill", "mysql-backfill", "random-keys", "toast"}
Results = dict[str, Measured]


def cells(verdict: Verdict, saved: Results) -> dict[str, str]:
    bar = verdict.bar
    counts = [saved[case].rows for case in bar.cases.split() if case in saved]
    return {
        "Rows": f"{counts[0]:,}" if len(counts) == 1 and counts[0] else "",
        "Unit": UNITS[bar.figure],
        OURS: str(verdict.ours),
        THEIRS: str(verdict.theirs or ""),
        "At a tenth": str(verdict.theirs or ""),
        "Without": str(verdict.theirs or ""),
        "Ratio": verdict.ratio,
    }


def markdown(rows: Sequence[Sequence[str]]) -> str:
    head, *body = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([head, "|" + "---|" * len(rows[0]), *body])


def table(bars: list[Bar], saved: Results, columns: list[str]) -> str:
    rows = [columns]
    for bar in bars:
        verdict = judge(bar, saved)
        row = cells(verdict, saved) if verdict else {OURS: "not measured"}
        row |= {"Work": bar.work, "Case": ", ".join(f"`{case}`" for case in bar.cases.split())}
        rows.append([row.get(column, "") for column in columns])
    return markdown(rows)


def limits(saved: Results) -> str:
    rows = [["Work", "The limit", "Unit", "Its figure", OURS]]
    for verdict in verdicts(HEADLINE, saved):
        unit = UNITS[verdict.bar.figure]
        for name, limit in verdict.limits.items():
            rows.append([verdict.bar.work, name, unit, str(limit), str(verdict.ours)])
    return markdown(rows)


def cpu_shares(saved: Results) -> str:
    """With the ratio that the servers would allow a rowferry that took no CPU at all."""
    rows = [
        ["Case", OURS, "The database", "The broker", "Cores busy", "Ratio", "The servers' limit"]
    ]
    for verdict in verdicts([bar for bar in HEADLINE + FURTHER if bar.more_is_better], saved):
        case = verdict.bar.cases
        runs, cores = saved[case].runs[OURS], int(saved[case].machine["Machine"].split()[0])
        own, database, broker = (
            statistics.median(run[figure] for run in runs)
            for figure in ("cpu", "database", "broker")
        )
        # One process reads the log, and any number serve a backfill.
        seconds = max((database + broker) / cores, 0 if case in SHARED_READS else database)
        busy = (own + database + broker) * verdict.ours.value / 1e6
        limit = (
            f"{number(verdict.score * 1e6 / seconds / verdict.ours.value)}\N{MULTIPLICATION SIGN}"
        )
        rows.append(
            [f"`{case}`", *map(number, (own, database, broker, busy)), verdict.ratio, limit]
        )
    return markdown(rows)


def machines(saved: Results) -> str:
    """Cases may have run apart. A fact on which they differ says which had what."""
    facts: dict[str, dict[str, list[str]]] = {}
    for case, measured in sorted(saved.items()):
        for fact, value in measured.machine.items():
            facts.setdefault(fact, {}).setdefault(value, []).append(f"`{case}`")
    rows = [["Measured with", ""]]
    for fact, values in facts.items():
        each = [f"{value} ({', '.join(cases)})" for value, cases in values.items()]
        rows.append([fact, "; ".join(each if len(values) > 1 else values)])
    return markdown(rows)


def figures(saved: Results, picture: str) -> str:
    work, compared = ["Work", "Case", "Rows"], [OURS, THEIRS, "Ratio"]
    parts = [
        f"![The figures of the table below, as bars]({picture})",
        table(HEADLINE, saved, [*work, "Unit", *compared]),
        "### The limits",
        limits(saved),
        "### Further cases",
        "In rows a second. Each but the backfill drains a backlog.",
        table(FURTHER, saved, [*work, *compared]),
        "### Where the CPU goes",
        "In CPU seconds for a million rows, during rowferry's runs. The last column is the ratio to"
        " Debezium that the database and the broker would allow if rowferry took no CPU at all.",
        cpu_shares(saved),
        "### Transforms",
        "Each drains a backlog, in rows a second. The ratio is to the rate without them.",
        table(TRANSFORMS, saved, [*work, OURS, "Without", "Ratio"]),
        "### Growth and rest",
        table(ALONE, saved, [*work, "Unit", OURS, "At a tenth", "Ratio"]),
        "### Hardware and versions",
        machines(saved),
    ]
    return "\n" + "\n\n".join(parts) + "\n\n"


def redraw(folder: Path = results.PUBLISHED, page: Path = PAGE) -> None:
    saved, picture = results.load(folder), page.with_suffix(".svg")
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"bench: {page} lacks the marks that the figures go between")
    if not saved:
        raise SystemExit(f"bench: {folder} has no results; run ./dev bench --write")
    picture.write_text(chart.draw(verdicts(HEADLINE, saved)))
    page.write_text(before + BEGIN + figures(saved, picture.name) + END + after)


if __name__ == "__main__":
    redraw()
