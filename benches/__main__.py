"""Measures rowferry beside Debezium and against its limits. Exits with 1 if a bar is missed."""

import argparse
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benches import publish, results, versus, waits
from benches.arena import Arena, Options
from benches.bars import BARS, verdicts
from benches.cases import CASES, Bench
from benches.machine import describe_machine
from benches.measure import Report
from benches.results import UNITS, Measured, number
from scripts.sandbox import BINARY, Failure, Sandbox

UNPUBLISHED = Path("target/bench")


def by_name(*cases: Callable[[Arena], Measured]) -> dict[str, Callable[[Arena], Measured]]:
    return {case.__name__.replace("_", "-"): case for case in cases}


# Cases that read the same data are neighbours, as only the last data is kept.
HEADLINE = by_name(
    *[versus.drain, versus.backfill, versus.small, waits.latency, waits.restart],
    *[versus.mysql_drain, versus.mysql_backfill],
)
FURTHER = by_name(
    *[versus.json, versus.flatten, versus.distant, versus.updates, versus.wide, versus.heavy],
    *[versus.toast, versus.metadata, versus.outbox, versus.random_keys],
    *[versus.spread, versus.transformed, versus.scripted, versus.tenfold, waits.at_rest],
)
COMPARISONS = HEADLINE | FURTHER
GROUPS = {
    "headline": list(HEADLINE),
    "further": list(FURTHER),
    "features": list(CASES),
    "mysql": ["mysql-drain", "mysql-backfill"],
}


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="\n".join(f"{group}: {' '.join(cases)}" for group, cases in GROUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="cases or groups from below; default all")
    add("--scale", type=float, default=1, help="multiplies every number of rows")
    add("--runs", type=int, help="of each comparison; default 3, or 1 with --alone")
    add("--alone", action="store_true", help="leave out Debezium and the limits")
    add("--keep", action="store_true", help="keep the servers and PostgreSQL's backlogs for reuse")
    add("--write", action="store_true", help=f"put the results into {publish.PAGE}")
    add("--redraw", action="store_true", help=f"only redraw that from {results.PUBLISHED}")
    add(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting of rowferry's to try",
    )
    add("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    named = arguments.cases or GROUPS
    arguments.cases = {case for name in named for case in GROUPS.get(name, [name])}
    if unknown := arguments.cases - CASES.keys() - COMPARISONS.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    if arguments.redraw:
        parser.error("--redraw takes no other argument")
    if arguments.write and (arguments.alone or arguments.set):
        parser.error("--write is for the default settings beside Debezium: drop --alone and --set")
    if arguments.runs is None:
        arguments.runs = 1 if arguments.alone else 3
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above 0")
    return arguments


def report_verdicts(
    report: Report, measured: dict[str, Measured], case: str, left: set[str]
) -> None:
    """Of the bars for which this case was the last to be waited for."""
    bars = [bar for bar in BARS if case in bar.cases.split() and left.isdisjoint(bar.cases.split())]
    for verdict in verdicts(bars, measured):
        bar = verdict.bar
        figure = verdict.ratio or f"{number(verdict.ours.value)} {UNITS[bar.figure]}"
        goal = f", goal {bar.show(bar.goal)}" if bar.goal else ""
        report.bar(bar.work, figure, f"bar {bar.show(bar.bar)}{goal}", verdict.is_met)


def compare(names: list[str], options: Options, write: bool, report: Report) -> None:
    machine, measured = describe_machine(), {}
    print(", ".join(f"{fact}: {value}" for fact, value in machine.items()))
    with closing(Arena(options, report)) as arena:
        for index, name in enumerate(names):
            case, start = COMPARISONS[name], time.monotonic()
            report.case(name, case.__doc__ or "")
            try:
                measured[name] = result = case(arena)
            # The other cases are still worth their minutes.
            except Exception as error:
                print(error if isinstance(error, Failure) else traceback.format_exc())
                report.missed.append(f"{name}: failed")
                arena.clear()
            else:
                result.machine = machine | {"Runs of each": str(options.runs)}
                result.save(results.PUBLISHED if write else UNPUBLISHED, name)
                if write:
                    publish.redraw()
                arena.tidy()
            report_verdicts(report, measured, name, set(names[index + 1 :]))
            report.figure("the case took", f"{time.monotonic() - start:.0f} s")


def measure_features(names: list[str], options: Options, report: Report) -> None:
    sandbox = Sandbox("bench", options.folder)
    sandbox.sql(Path("benches/schema.sql").read_text())
    bench = Bench(sandbox, options.scale, options.runs, options.settings, report)
    try:
        bench.warm_up()
        for name in names:
            CASES[name](bench)
    finally:
        sandbox.remove()


def main() -> None:
    given, report = parse_arguments(), Report()
    options = Options(
        given.folder, given.scale, given.runs, dict(given.set), given.alone, given.keep
    )
    print(BINARY)
    if names := [name for name in COMPARISONS if name in given.cases]:
        compare(names, options, given.write, report)
    if names := [name for name in CASES if name in given.cases]:
        measure_features(names, options, report)
    if report.missed:
        raise Failure(f"missed {'; '.join(report.missed)}")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"bench: {failure}")
