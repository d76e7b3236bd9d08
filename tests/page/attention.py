"""The page says what needs attention, and says that nothing does only when it knows."""

import re

from playwright.sync_api import expect

from scripts.sandbox import Failure, wait_until
from scripts.workers import Worker
from tests.page.world import World, closed_address


def a_starting_worker_claims_nothing(world: World) -> None:
    with closed_address() as kafka:
        worker = Worker(world.boxes["search"], 9, kafka=kafka)
        try:
            world.page.goto(worker.listener)
            expect(world.page.get_by_text("This worker is starting")).to_be_visible()
            expect(world.page.get_by_text("No connectors yet")).to_be_hidden()
            expect(world.verdict).to_contain_text("not known")
            world.look_at_every_size("starting")
            world.page.goto("about:blank")
        finally:
            worker.kill()


def an_empty_cluster_shows_its_workers(world: World) -> None:
    world.page.goto(world.gateway.url)
    expect(world.page.get_by_text("No connectors yet")).to_be_visible()
    ids = sorted(worker.id for worker in world.workers)
    expect(world.page.locator("#workers bdi")).to_have_count(len(ids))
    if sorted(world.page.locator("#workers bdi").all_inner_texts()) != ids:
        raise Failure("the workers are not those that were started")
    world.look_at_every_size("empty")


def a_halt_shows_its_remedy(world: World) -> None:
    for name in ("billing", "inventory"):
        world.create(name, {"schema.change.policy": "halt", "healing.enabled": "false"})
    world.select("billing")
    expect(world.cell("public.items", "backfillStatus")).to_have_text("Copied")
    expect(world.cell("public.items", "topicNote")).to_have_text("healing is turned off")
    expect(world.verdict).to_have_text("None needs attention")
    world.boxes["billing"].sql("ALTER TABLE items DROP note", "INSERT INTO items VALUES (0)")
    expect(world.part("state")).to_have_text("Halted")
    expect(world.part("code").first).to_have_text("schema-change")
    expect(world.part("cause").first).to_contain_text("note")
    expect(world.part("remedy").first).to_contain_text("rowferry accept billing --worker http://")
    expect(world.part("facts")).to_contain_text("Log retained")
    expect(world.page).to_have_title("(1) rowferry")
    world.wait_for_metric('rowferry_halted{connector="billing",code="schema-change"} 1')
    world.wait_for_metric('rowferry_cluster_connectors{group="production",state="FAILED"} 1')
    world.wait_for_metric('rowferry_cluster_workers{group="production"} 2')


def a_phone_shows_the_cause_without_scrolling(world: World) -> None:
    world.resize("phone")
    world.page.goto(world.gateway.url)
    expect(world.page.locator("#unwell p")).to_contain_text("note")
    expect(world.page.locator("#unwell p")).to_be_in_viewport(ratio=1)
    world.page.locator("#unwell a").click()
    expect(world.part("remedy").first).to_be_in_viewport(ratio=1)
    command = world.part("remedy").first.locator("code").first
    command.click()
    if world.page.evaluate("getSelection().toString()") != command.text_content():
        raise Failure("a command that wraps is not copied as it is written")
    world.resize("desktop")


def a_pause_hides_no_halt(world: World) -> None:
    world.press("Pause")
    expect(world.part("state")).to_have_text("Paused")
    expect(world.part("state")).to_have_attribute("data-tone", "bad")
    expect(world.part("code").first).to_have_text("schema-change")
    expect(world.part("remedy").first).to_contain_text("resume")
    expect(world.verdict).to_have_text("1 needs attention")
    world.press("Resume")
    expect(world.part("state")).to_have_text("Halted")


def a_locked_table_needs_attention(world: World) -> None:
    world.select("storefront")
    with world.boxes["storefront"].locked("orders"):
        expect(world.part("title")).to_have_text("A backfill is blocked")
        expect(world.part("cause")).to_contain_text("public.orders")
        expect(world.cell("public.orders", "backfillStatus")).to_have_text(re.compile(r"^Blocked"))
        expect(world.verdict).to_have_text("2 need attention")
        order = world.page.locator("#connectors bdi")
        expect(order).to_have_text(["billing", "storefront", "inventory"])
        expect(world.link("storefront")).to_have_attribute("data-tone", "warn")
        world.look_at_every_size("locked")
    expect(world.verdict).to_have_text("1 needs attention")


def a_paused_connector_that_loses_its_slot_comes_first(world: World) -> None:
    world.select("inventory")
    world.press("Pause")
    expect(world.part("remedy")).to_have_text("Resume it when you are ready.")
    box = world.boxes["inventory"]
    free = "FROM pg_replication_slots WHERE slot_name = 'inventory' AND NOT active"
    wait_until("the slot to be free", lambda: bool(box.sql(f"SELECT 1 {free}")))
    box.sql(f"SELECT pg_drop_replication_slot(slot_name) {free}")
    expect(world.part("title")).to_have_text("Cannot resume")
    expect(world.part("remedy")).to_contain_text("rowferry reset inventory")
    expect(world.page.locator("#connectors bdi").first).to_have_text("inventory")
    expect(world.link("inventory")).to_have_attribute("data-tone", "bad")
    world.look_at_every_size("lost")


def a_retry_shows_its_cause(world: World) -> None:
    with closed_address() as address:
        world.create("search", {"value.converter.schema.registry.url": f"http://{address}"})
        world.select("search")
        expect(world.part("state")).to_have_text("Retrying")
        expect(world.part("cause")).to_contain_text(f"schema registry at http://{address}")
        expect(world.part("remedy")).to_contain_text("Wait")
        expect(world.part("since")).to_contain_text("since")
        world.delete("search")


def a_worker_that_is_gone_is_not_shown_as_live(world: World) -> None:
    world.select("billing")
    world.workers[1].stop()
    expect(world.page.locator("#workers li")).to_have_count(1)
    expect(world.page.locator("#connection")).to_have_text("Live")
    world.workers[0].stop()
    expect(world.page.locator("#connection")).to_have_text("Disconnected")
    expect(world.page.locator("#notice")).to_contain_text("does not answer. This is how things")
    expect(world.verdict).to_contain_text("not known")
    expect(world.page.get_by_role("button", disabled=False)).to_have_count(0)
    world.look_at_every_size("disconnected")
