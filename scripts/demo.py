"""Copies a small shop into Kafka under live writes, kills rowferry once, checks the result, and
shows a TRUNCATE healing."""

import argparse
import json
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

from scripts import sandbox
from scripts.mysql_sandbox import MysqlSandbox
from scripts.sandbox import Failure, Run, Sandbox, decode, read_topic

SANDBOXES = {"postgres": Sandbox, "mysql": MysqlSandbox, "mariadb": MysqlSandbox}
TABLES = ["customers", "products", "orders"]
# Slow enough for the kill to fall into the backfill.
SETTINGS = {"snapshot.max.rows.per.second": "4000", "incremental.snapshot.chunk.size": "500"}

Records = list[tuple[Any, Any]]


def step(text: str) -> None:
    print(f"\n== {text}")


def sales(shop: Sandbox) -> int:
    """Each sale takes one item from a stock of 1,000."""
    return int(shop.sql("SELECT sum(1000 - stock) FROM products"))


def copy_under_load(shop: Sandbox, sale: str) -> Run:
    step("Starting rowferry, and a load of 200 sales a second")
    run = shop.start(SETTINGS)
    run.wait_for_log("streaming")
    with shop.load("sales", sale, per_second=200):
        run.wait_until("some sales", lambda: sales(shop) >= 400)
        run.kill()
        print(run.log.read_text(), end="")
        was_backfilled = run.has_logged("backfill complete")
        when = "after" if was_backfilled else "in the middle of"
        step(f"Killed it with SIGKILL {when} the backfill; starting it again")
        run = shop.start(SETTINGS)
        run.wait_for_log("streaming" if was_backfilled else "backfill complete")
    shop.catch_up(run)
    print(run.log.read_text(), end="")
    return run


def show_samples(topics: dict[str, Records]) -> None:
    step("Some records, as Confluent's Avro deserializer reads them")
    for table, op in [("customers", "r"), ("orders", "c"), ("products", "u"), ("orders", "d")]:
        key, value = next(record for record in topics[table] if record[1] and record[1]["op"] == op)
        shown = {field: value[field] for field in ["op", "before", "after"]}
        print(f"{table:<10} {json.dumps(key)} {json.dumps(shown, default=str)}")


def differing_rows(shop: Sandbox, table: str, records: Records) -> tuple[int, int]:
    """How many rows the table has, and how many differ from the topic folded by key."""
    folded = {key["id"]: value and value["after"] for key, value in records}
    lines = shop.json_rows(table).splitlines()
    rows = {row["id"]: row for row in (json.loads(line, parse_float=Decimal) for line in lines)}
    return len(rows), sum(folded.get(key) != rows.get(key) for key in folded.keys() | rows.keys())


def prove(shop: Sandbox, topics: dict[str, Records]) -> None:
    step("Folding each topic by key and comparing it with its table")
    print(f"{'topic':<24}{'records':>9}{'table rows':>12}{'differing':>11}")
    faults = 0
    for table, records in topics.items():
        rows, differing = differing_rows(shop, table, records)
        print(f"{shop.topic(table):<24}{len(records):>9,}{rows:>12,}{differing:>11,}")
        faults += differing

    # A fold hides duplicates, so the changes are counted too.
    committed = sales(shop)
    print(f"\nThe database committed {committed:,} sales. Kafka has:")
    for table, op in [("orders", "c"), ("products", "u"), ("customers", "u")]:
        sources = (value["source"] for _, value in topics[table] if value and value["op"] == op)
        by_sale = Counter(source.get("txId") or source["gtid"] for source in sources)
        repeated = by_sale.total() - len(by_sale)
        print(f"  {len(by_sale):,} of them in {shop.topic(table)}, {repeated} repeated")
        faults += repeated + abs(len(by_sale) - committed)
    if faults:
        raise Failure("the topics do not equal the tables")
    print("\nThe topics equal the tables, and every change arrived exactly once.")


def heal_truncate(shop: Sandbox, run: Run) -> None:
    step("TRUNCATE orders, for which the database logs no row")
    logged = len(run.log.read_text())
    shop.sql("TRUNCATE orders")
    run.wait_for_log("orders equals its topic")
    print(run.log.read_text()[logged:], end="")
    records = [decode(message) for message in read_topic(shop.topic("orders"))]
    if differing_rows(shop, "orders", records) != (0, 0):
        raise Failure("the topic has rows that its table has not")
    print("\nWith no command, the topic equals its table again.")


def explain_what_is_kept(shop: Sandbox, run: Run) -> None:
    servers = f"--bootstrap-servers {sandbox.KAFKA} --schema-registry {sandbox.REGISTRY}"
    step("Everything is still running")
    print(f"Watch a topic:  {sandbox.BINARY} tail {shop.topic('products')} {servers}")
    print(f"Change a row:   {shop.shell('UPDATE products SET price = 5 WHERE id = 1')}")
    print(f"The connector:  {shop.connector}")
    print(f"Its log:        {run.log}")
    print("Stop it all:    ./dev down")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("database", nargs="?", choices=SANDBOXES, default="postgres")
    parser.add_argument("--keep", action="store_true", help="leave everything running")
    arguments = parser.parse_args()

    step("Loading a shop with 20,000 customers and 500 products")
    shop = SANDBOXES[arguments.database]("shop", arguments.folder)
    dialect = "mysql" if isinstance(shop, MysqlSandbox) else "postgres"
    shop.sql(Path(f"scripts/{dialect}-shop.sql").read_text())
    run = copy_under_load(shop, Path(f"scripts/{dialect}-shopping.sql").read_text())
    topics = {table: [decode(m) for m in read_topic(shop.topic(table))] for table in TABLES}
    show_samples(topics)
    prove(shop, topics)
    heal_truncate(shop, run)
    if arguments.keep:
        explain_what_is_kept(shop, run)
    else:
        run.stop()
        shop.remove()


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"demo: {failure}")
