"""Compares rowferry's records with those of a real Debezium. Run it as ./dev compat."""

import argparse
import re
import signal
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from scripts.sandbox import Failure

from .case import Case, Trial, load_cases
from .compare import compare, matches, show
from .databases import Mysql, Postgres
from .java_reader import JavaReader
from .records import Record, decode
from .runs import CONNECT, INTERRUPTED, Runs

CONNECTORS_AT_ONCE = 4
PAGE = "docs/reference/debezium.md"
# The names of the differences and of the options.
DOCUMENTED = set(re.findall(r"^\| `(.+?)` \|", Path(PAGE).read_text(), re.M))


def run_trial(trial: Trial, folder: Path, shows_records: bool, java: JavaReader) -> list[str]:
    runs = Runs(trial, folder)
    try:
        theirs, ours = runs.debezium(), runs.rowferry()
    finally:
        runs.topics.delete()
    if not theirs:
        raise Failure("Debezium wrote no records")
    if shows_records:
        print_records("Debezium", theirs, runs)
        print_records("rowferry", ours, runs)
    java.add(ours, runs.settings)
    lines = compare(theirs, ours, runs.settings, trial.case.volatile)
    return [f"[{trial.label()}] {line}".replace(runs.name, "NAME") for line in lines]


def print_records(writer: str, records: list[Record], runs: Runs) -> None:
    for record in records:
        print(f"{writer} {record.topic}/{record.partition} {show(decode(record, runs.settings))}")


def judge(case: Case, lines: list[str]) -> list[str]:
    """What is wrong, given the differences that all the case's trials found."""
    listed = [pattern for patterns in case.differences.values() for pattern in patterns]
    problems = [line for line in dict.fromkeys(lines) if not any(matches(p, line) for p in listed)]
    problems += [
        f"listed, but does not occur: {pattern}"
        for pattern in listed
        if not any(matches(pattern, line) for line in lines)
    ]
    problems += [f"not in {PAGE}: {why}" for why in case.differences.keys() - DOCUMENTED]
    if case.must_report:
        missed = [p for p in case.must_report if not any(matches(p, line) for line in problems)]
        return [f"planted, but not reported: {pattern}" for pattern in missed]
    return problems


def report(case: Case, trials: list[tuple[Trial, Future[list[str]]]]) -> bool:
    lines, failures = [], []
    for trial, future in trials:
        try:
            lines += future.result()
        except Failure as failure:
            failures.append(f"[{trial.label()}] {failure}")
    problems = judge(case, lines) + failures
    print(f"{'FAILED' if problems else 'ok':6} {case.subject}/{case.name}")
    for problem in problems:
        print(f"    {problem}")
    return not problems


def report_options() -> bool:
    """Whether the docs list every option that the connectors declare."""
    paths = [f"/connector-plugins/{database.connector}/config" for database in (Postgres, Mysql)]
    declared = {option["name"] for path in paths for option in CONNECT.call("GET", path)}
    # A family of options is declared as a regular expression, and documented with <placeholders>.
    listed = {re.sub(r"<.*?>", "*", name) for name in DOCUMENTED}
    missing = sorted(name for name in declared if re.sub(r"\(.*?\)", "*", name) not in listed)
    print(f"{'FAILED' if missing else 'ok':6} {PAGE} lists all {len(declared)} options")
    for name in missing:
        print(f"    missing: {name}")
    return not missing


def main() -> int:
    parser = argparse.ArgumentParser("./dev compat")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a case, or a file of cases")
    parser.add_argument("--fast", action="store_true", help="only the cases of ./dev test")
    parser.add_argument("--show", action="store_true", help="print every record")
    parser.add_argument("--keep", action="store_true", help="leave the servers running")
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    cases = [case for case in load_cases() if case.fast or not options.fast]
    if unknown := set(options.cases) - {name for c in cases for name in (c.subject, c.name)}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    cases = [c for c in cases if not options.cases or {c.subject, c.name} & set(options.cases)]

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pool = ThreadPoolExecutor(CONNECTORS_AT_ONCE)
    java = JavaReader()
    run = partial(run_trial, folder=options.folder, shows_records=options.show, java=java)
    try:
        started = [(case, [(t, pool.submit(run, t)) for t in case.trials()]) for case in cases]
        failed = sum(not report(case, trials) for case, trials in started)
    finally:
        INTERRUPTED.set()
        pool.shutdown(cancel_futures=True)
    checks = [java.report(), report_options()]
    print(f"{len(cases) - failed} of {len(cases)} cases agree with Debezium")
    return 1 if failed or not all(checks) else 0


sys.exit(main())
