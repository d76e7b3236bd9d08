"""Takes connectors over from a real Debezium under live writes, and hands one back."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from scripts.sandbox import Failure
from tests.compat.case import APICURIO_API, AVRO, CONVERTERS, for_both_sides

from .mysql import FILL, MysqlShop
from .shop import Shop, expect

SLOW_ROWS = 6000
COPY = f"COPY {{}} FROM PROGRAM 'seq {SLOW_ROWS}'"
IN_AVRO = {"key.converter": AVRO, "value.converter": AVRO}


def take_over_inside(shop: Shop, table: str, statement: str) -> None:
    with shop.live_writes():
        shop.await_rows("ledger", 5)
        shop.box.sql(statement.format(table))
        shop.await_rows(table, 20)
        expect("inside a transaction" in shop.take_over(), "a stop inside the transaction")
        expect(len(shop.records(table)) < SLOW_ROWS, "rows to be left")
        shop.run_for_a_while()
    shop.run_for_a_while()
    shop.check()


def avro_copy(shop: Shop) -> None:
    take_over_inside(shop, "slow", COPY)
    expect(shop.try_import().returncode == 2, "a second import to be refused")


def apicurio_copy(shop: Shop) -> None:
    """Schemas' ids are in headers. The key's converter is left to be told from the records."""
    refused = shop.try_import("--set=key.converter.apicurio.registry.headers.enabled=false")
    expect("a global id in a header" in refused.stderr, f"a refusal:\n{refused.stderr}")
    shop.options[-1:] = [f"--schema-registry={APICURIO_API}", "--unset=key.converter"]
    take_over_inside(shop, "slow", COPY)


def json_keyless_copy(shop: Shop) -> None:
    refused = shop.try_import(
        "--set=value.converter=JsonConverter", "--set=value.converter.schemas.enable=false"
    )
    expect("is JSON with a schema" in refused.stderr, f"a refusal:\n{refused.stderr}")
    expect(shop.connect("GET", "/status")["connector"]["state"] == "RUNNING", "Debezium to run on")
    take_over_inside(shop, "slow_keyless", COPY)
    expect(
        shop.settings_printed()["value.converter.schemas.enable"] == "true",
        "the worker's converter",
    )


def stale_offset(shop: Shop) -> None:
    """As after a crash, the topics hold more than the offset says."""
    shop.write()
    shop.box.sql(f"INSERT INTO slow SELECT generate_series(1, {SLOW_ROWS})")
    shop.write()
    shop.await_rows("slow", 20)
    offsets = shop.stop_debezium()
    shop.connect("PUT", "/resume")
    shop.await_rows("slow", len(shop.records("slow")) + 20)
    shop.stop_debezium()
    shop.connect("PATCH", "/offsets", offsets)
    shop.take_over()
    shop.run_for_a_while()
    shop.check()


def there_and_back(shop: Shop) -> None:
    """The steps of docs/migrating.md."""
    with shop.live_writes():
        shop.await_rows("ledger", 5)
        shop.take_over()
        shop.run_for_a_while()
        retired = shop.rowferry("retire", str(shop.box.connector), "--keep-slot", "--yes")
        expect(retired.returncode == 0, f"retire to pass:\n{retired.stderr}")
        shop.connect("DELETE", "/offsets")
        shop.connect("PUT", "/config", shop.settings | {"snapshot.mode": "no_data"})
        shop.connect("PUT", "/resume")
    shop.write()
    shop.await_rows("hot", 10 + 3 * shop.writes)
    shop.stop_debezium()
    shop.check()


def without_source(shop: Shop) -> None:
    """A transform has removed what says where a record is from."""
    shop.options = ["--set=transforms=bare"]
    shop.write()
    shop.box.sql(f"INSERT INTO slow SELECT generate_series(1, {SLOW_ROWS})")
    shop.await_rows("slow", 20)
    refused = shop.try_import()
    expect(
        refused.returncode == 3 and "--trust-offset" in refused.stderr,
        f"a refusal:\n{refused.stderr}",
    )
    shop.take_over("--trust-offset")
    shop.run_for_a_while()
    shop.check()


def mysql_avro(shop: Shop) -> None:
    take_over_inside(shop, "slow", FILL.format(rows=SLOW_ROWS))


def mysql_stale_offset(shop: Shop) -> None:
    """The topics hold whole transactions beyond the offset."""
    shop.write()
    shop.await_rows("ledger", 2)
    offsets = shop.stop_debezium()
    shop.connect("PUT", "/resume")
    for _ in range(5):
        shop.write()
    shop.await_rows("hot", 10 + 3 * shop.writes)
    shop.stop_debezium()
    shop.connect("PATCH", "/offsets", offsets)
    shop.write()
    shop.take_over()
    shop.run_for_a_while()
    shop.check()


BARE = {
    "transforms": "throttle,bare",
    "transforms.bare.type": "org.apache.kafka.connect.transforms.ReplaceField$Value",
    "transforms.bare.exclude": "source",
}
CASES: dict[Callable[[Shop], None], dict[str, str]] = {
    avro_copy: IN_AVRO,
    apicurio_copy: for_both_sides(CONVERTERS["apicurio"]),
    json_keyless_copy: {"provide.transaction.metadata": "true"},
    # Debezium ignores this list, so it must not apply after the takeover.
    stale_offset: {"schema.whitelist": "other"},
    there_and_back: IN_AVRO,
    without_source: BARE,
    mysql_avro: IN_AVRO,
    mysql_stale_offset: {"provide.transaction.metadata": "true"},
}


def main() -> int:
    names = [case.__name__ for case in CASES]
    parser = argparse.ArgumentParser(prog="./dev takeover")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--keep", action="store_true", help="leave the servers running")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(names))
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"there is no case {unknown.pop()}")
    failures = 0
    for case, settings in CASES.items():
        if case.__name__ in (arguments.cases or names):
            kind = MysqlShop if case.__name__.startswith("mysql") else Shop
            failures += not passes(case, kind(arguments.folder, settings))
    return 1 if failures else 0


def passes(case: Callable[[Shop], None], shop: Shop) -> bool:
    try:
        shop.start_debezium()
        case(shop)
    except Failure as failure:
        print(f"{case.__name__}: FAILED: {failure}")
        return False
    finally:
        shop.remove()
    print(f"{case.__name__}: ok")
    return True


sys.exit(main())
