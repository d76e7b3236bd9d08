"""The page shows each table, and claims of none what is not so."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.page.world import World, wait_for_records

MOVING = r" · \d\d?% · \d.* left"


def charts_and_backfill_bars_move(world: World) -> None:
    world.create("storefront", {"snapshot.max.rows.per.second": "1500"})
    world.select("storefront")
    world.api.await_state("storefront", "RUNNING")
    sale = Path("scripts/postgres-shopping.sql").read_text()
    stock = "UPDATE items SET note = 'moved' WHERE id = 1"
    with (
        world.boxes["storefront"].load("sales", sale, per_second=60),
        world.boxes["inventory"].load("stock", stock, per_second=30),
    ):
        expect(world.part("rate")).to_have_text(re.compile(r"^[1-9][\d,]* rows/s"))
        expect(world.cell("public.products", "backfillNote")).to_have_text("500 rows sent")
        world.confirm("Repair public.products", "Start the repair")
        expect(world.cell("public.products", "topicNote")).to_contain_text("proven equal")
        if world.screenshots:
            # By then the charts are full.
            expect(world.part("where")).to_contain_text("for 1 min")
        for chart in ("rateChart", "lagChart"):
            line = world.part(chart).locator(".line")
            expect(line).to_have_attribute("d", re.compile(r"(L[^L]+){5}"))
        bar = world.page.get_by_role("progressbar", name="Backfill of public.orders")
        expect(bar).to_have_attribute("aria-valuenow", re.compile(r"^[1-9]\d?$"))
        status = world.cell("public.orders", "backfillStatus")
        expect(status).to_have_text(re.compile(f"^Copying{MOVING}$"))
        expect(world.cell("public.orders", "topicNote")).to_have_text("its backfill has not ended")
        expect(world.part("state")).to_have_text("Backfilling")
        expect(world.page.get_by_role("status")).to_be_empty()
        world.look_at_every_size("backfill")
        world.select("billing")
        world.look_at_every_size("halt")
        world.select("storefront")
    world.part("rateChart").hover()
    expect(world.part("rateChart")).to_contain_text("rows/s at")


def a_backfill_that_stands_still_is_not_shown_as_moving(world: World) -> None:
    status = world.cell("public.orders", "backfillStatus")
    world.press("Pause backfills")
    expect(status).to_have_text(re.compile(r"^Paused · \d+%$"))
    expect(world.part("state")).to_have_text("Streaming")
    expect(world.part("rate")).to_have_text("0 rows/s")
    world.press("Resume backfills")
    expect(world.part("state")).to_have_text("Backfilling")
    world.press("Pause")
    expect(status).to_have_text(re.compile(r"^Not running · \d+%$"))
    expect(world.part("state")).to_have_text("Paused")
    world.press("Backfill…")
    world.page.get_by_label("Table", exact=True).fill("public.products")
    world.confirm("Start backfill")
    expect(world.page.get_by_role("status")).to_contain_text("once the connector runs")
    world.press("Resume")
    expect(world.part("state")).to_have_text("Backfilling")


def a_cancelled_backfill_is_not_done_and_its_drift_can_be_dismissed(world: World) -> None:
    world.confirm("Cancel the backfill of public.orders", "Cancel the backfill")
    expect(world.cell("public.orders", "backfillStatus")).to_have_text("Cancelled")
    expect(world.cell("public.orders", "backfillBar")).to_be_hidden()
    expect(world.cell("public.orders", "topicStatus")).to_have_text("Drift")
    expect(world.part("title")).to_have_text("Drift")
    world.look_at_every_size("drift")
    world.confirm("Dismiss public.orders", "Dismiss the warning")
    expect(world.part("title")).to_have_count(0)
    expect(world.page.locator("#detail:focus, #detail :focus")).to_have_count(1)


def every_table_can_be_found_and_none_is_copied_under_no_data(world: World) -> None:
    world.create("catalog", {"snapshot.mode": "no_data", "snapshot.max.rows.per.second": "300"})
    world.select("catalog")
    rows = world.part("rows").locator("li")
    expect(world.part("tablesNote")).to_have_text("131 captured")
    expect(world.part("backfillStatus")).to_have_text(["Not copied"] * 20)
    expect(world.page.get_by_role("progressbar")).to_have_count(0)
    for count in (100, 131):
        world.press("Show more")
        expect(rows).to_have_count(count)
    expect(world.button("Show more")).to_be_hidden()
    world.part("search").fill("no such")
    expect(world.part("searchNote")).to_have_text("No table matches.")
    world.part("search").fill("ZEBRA")
    expect(world.part("table")).to_have_text(["public.zebras"])
    expect(world.part("topicNote")).to_have_text("no sweep has reached it yet")


def a_verification_shows_what_differs_and_a_backfill_mends_it(world: World) -> None:
    world.confirm("Verify public.zebras", "Start verifying")
    expect(world.part("topicStatus")).to_have_text("Differs")
    expect(world.part("topicNote")).to_have_text("4,000 missing")
    expect(world.part("title")).to_have_text("A table differs")
    expect(world.part("verification")).to_contain_text("found 1 different")
    world.look_at_every_size("differs")
    world.press("Backfill…")
    world.page.get_by_label("Table", exact=True).fill("public.absent")
    world.press("Start backfill")
    expect(world.dialog.get_by_role("alert")).to_contain_text("public.absent")
    world.look_at_every_size("dialog")
    world.page.get_by_label("Table", exact=True).fill("public.zebras")
    world.confirm("Start backfill")
    expect(world.part("backfillStatus")).to_have_text(re.compile(f"^Copying{MOVING}$"))
    expect(world.part("backfillNote")).to_have_text("4,000 rows sent")
    world.confirm("Repair public.zebras", "Start the repair")
    expect(world.part("topicStatus")).to_have_text("Equal")
    expect(world.part("title")).to_have_count(0)


def a_repair_shows_its_progress_and_proves_the_table_equal(world: World) -> None:
    world.confirm("Repair public.zebras", "Start the repair")
    expect(world.part("topicStatus")).to_have_text(re.compile(f"^Healing{MOVING} in this step$"))
    expect(world.part("topicStatus")).to_have_text("Equal")
    expect(world.part("topicNote")).to_have_text(re.compile(r"^proven equal .* ago$"))
    wait_for_records(world.boxes["catalog"], "zebras", 4000)
    world.delete("catalog")


def a_finished_connector_says_so(world: World) -> None:
    world.create("archive", {"snapshot.mode": "initial_only"})
    world.select("archive")
    expect(world.part("state")).to_have_text("Finished")
    expect(world.part("backfillStatus")).to_have_text("Copied")
    expect(world.part("topicNote")).to_have_text("the connector only backfills")
    expect(world.part("lag")).to_have_text("\N{EN DASH}")
    expect(world.button("Backfill…")).to_be_disabled()
    world.look_at_every_size("finished")
    world.delete("archive")
