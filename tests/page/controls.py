"""Buttons and dialogs do what they show, to the connector that they show, and nothing else."""

import json

from playwright.sync_api import expect

from scripts.sandbox import Failure, wait_until
from tests.page.world import World, wait_for_records

ACCEPT = "Accept the change to public.items…"
COVERED_BUTTONS = """() => {
    const toast = document.querySelector("#toast").getBoundingClientRect();
    const masthead = document.querySelector(".masthead").getBoundingClientRect();
    const isCovered = ({ top, bottom }) =>
        top < toast.bottom && Math.min(bottom, toast.bottom) > Math.max(toast.top, masthead.bottom);
    return [...document.querySelectorAll("button")]
        .filter((button) => isCovered(button.getBoundingClientRect())).length;
}"""


def a_deleted_connector_does_not_turn_into_another(world: World) -> None:
    world.select("inventory")
    # With no choice in its address, the page shows the first.
    world.page.goto(world.gateway.url)
    expect(world.part("name")).to_have_text("inventory")
    world.press("Backfill…")
    world.delete("inventory")
    expect(world.dialog.get_by_role("alert")).to_contain_text("has been deleted")
    expect(world.button("Start backfill")).to_be_disabled()
    world.confirm("Go back")
    expect(world.page.locator("#absent")).to_contain_text("no connector named inventory")
    expect(world.page.get_by_role("button")).to_have_count(0)
    world.look_at_every_size("deleted")


def accept_lets_through_only_the_change_that_it_showed(world: World) -> None:
    world.delete("storefront")
    world.select("billing")
    world.press(ACCEPT)
    expect(world.dialog).to_contain_text("note")
    box = world.boxes["billing"]
    box.sql("ALTER TABLE items DROP colour", "INSERT INTO items VALUES (-1)")
    # The click comes in time, and its request arrives after someone else's.
    world.gateway.holds_posts = True
    world.press("Accept and restart")
    world.api.call("POST", "/connectors/billing/accept", {"table": "public.items"})
    expect(world.part("cause").first).to_contain_text("colour")
    world.gateway.holds_posts = False
    expect(world.dialog).to_have_count(0)
    if "note" not in json.loads(world.gateway.posted[-1])["change"]:
        raise Failure("the request does not name the change")
    world.api.await_state("billing", "FAILED")

    world.press(ACCEPT)
    expect(world.dialog).to_contain_text("colour")
    box.sql("ALTER TABLE items DROP size", "INSERT INTO items VALUES (-2)")
    world.api.call("POST", "/connectors/billing/accept", {"table": "public.items"})
    expect(world.part("cause").first).to_contain_text("size")
    expect(world.dialog.get_by_role("alert")).to_contain_text("has changed")
    expect(world.button("Accept and restart")).to_be_disabled()
    world.confirm("Go back", ACCEPT, "Accept and restart")
    expect(world.part("state")).to_have_text("Streaming")
    expect(world.part("title")).to_have_text(["Drift"])
    wait_for_records(box, "items", 13)


def the_keyboard_keeps_its_place(world: World) -> None:
    world.button("Pause").focus()
    world.page.keyboard.press("Enter")
    expect(world.button("Resume")).to_be_focused()
    world.api.await_state("billing", "PAUSED")
    world.boxes["billing"].sql("INSERT INTO items VALUES (-3)")
    world.page.keyboard.press("Enter")
    expect(world.part("state")).to_have_text("Streaming")
    wait_for_records(world.boxes["billing"], "items", 14)
    expect(world.button("Pause")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        world.page.keyboard.press(key)
    world.page.keyboard.type("public.absent")
    world.page.keyboard.press("Enter")
    expect(world.dialog.get_by_role("alert")).to_contain_text("public.absent")
    expect(world.dialog.locator(":focus")).to_have_count(1)
    world.page.keyboard.press("Escape")
    expect(world.button("Backfill…")).to_be_focused()


def leaving_a_dialog_withdraws_its_request_and_closes_no_other(world: World) -> None:
    gateway, posted = world.gateway, len(world.gateway.posted)
    gateway.holds_posts = True
    world.press("Backfill…")
    world.page.get_by_label("Table", exact=True).fill("public.items")
    world.press("Start backfill")
    wait_until("the request", lambda: len(gateway.posted) > posted)
    world.press("Go back", "Verify all…")
    wait_until("the browser to hang up", lambda: gateway.withdrawn == gateway.posted[-1:], 60)
    gateway.holds_posts = False
    expect(world.page.get_by_role("status")).to_be_empty()
    expect(world.dialog).to_contain_text("Verify every table")
    world.confirm("Start verifying")
    expect(world.part("verification")).to_contain_text("found 1 ")


def with_healing_off_a_repair_is_a_verification(world: World) -> None:
    world.boxes["billing"].sql("TRUNCATE items", "INSERT INTO items VALUES (1)")
    expect(world.part("cause").first).to_contain_text("truncated")
    expect(world.part("remedy").first).to_contain_text("--table public.items --repair")
    world.confirm("Repair public.items", "Start the repair")
    expect(world.part("verification")).to_contain_text("repaired 13 keys")
    expect(world.part("topicStatus")).to_have_text("Equal")
    expect(world.part("title")).to_have_count(0)


def a_toast_covers_no_button_on_a_phone(world: World) -> None:
    world.resize("phone")
    world.press("Restart")
    expect(world.page.get_by_role("status")).to_have_text("Restarting billing")
    expect(world.page.get_by_role("status")).to_be_in_viewport(ratio=1)
    if world.screenshots:
        world.page.screenshot(path=world.screenshots / "toast-phone.png")
    for top in range(0, 1200, 40):
        world.page.evaluate(f"scrollTo(0, {top})")
        if world.page.evaluate(COVERED_BUTTONS):
            raise Failure("the toast covers a button")
    world.resize("desktop")


def a_refused_page_says_why_and_its_buttons_do_nothing(world: World) -> None:
    world.press("Backfill…")
    for status, label, words in ((401, "Signed out", "password"), (502, "Disconnected", "502")):
        world.gateway.refusal = status
        expect(world.page.locator("#connection")).to_have_text(label)
        expect(world.page.locator("#notice")).to_contain_text(words)
        expect(world.button("Start backfill")).to_be_disabled()
    world.confirm("Go back")
    world.button("Backfill…").click(force=True)
    expect(world.dialog).to_have_count(0)
    world.gateway.refusal = None
    expect(world.button("Backfill…")).to_be_enabled()
