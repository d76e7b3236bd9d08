"""Drives the status page in Chromium and in Firefox, against two real workers."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Error,
    Page,
    Playwright,
    Request,
    expect,
    sync_playwright,
)

from scripts.sandbox import Failure, Sandbox
from scripts.workers import workers
from tests.page import attention, controls, serving, tables
from tests.page.gateway import gateway_to
from tests.page.world import World

BROWSERS = ["chromium", "firefox"]
DEADLINE_MILLIS = 180_000
# The hash of a style that Playwright adds for a screenshot, and that the page's policy refuses.
SCREENSHOT_STYLE = "YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="
QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]
ITEMS = """CREATE TABLE items (id int PRIMARY KEY, note text, colour text, size int);
           INSERT INTO items SELECT generate_series(1, 10)"""
ORDERS = """INSERT INTO orders (customer, product, total)
            SELECT 1, 1, 0 FROM generate_series(1, 300000); ANALYZE"""
MANY = "".join(f"CREATE TABLE t{number} (id int PRIMARY KEY);" for number in range(130))
ZEBRAS = """CREATE TABLE zebras (id int PRIMARY KEY);
            INSERT INTO zebras SELECT generate_series(1, 4000); ANALYZE"""
DATABASES = dict.fromkeys(["billing", "inventory", "search", "archive"], ITEMS) | {
    "storefront": Path("scripts/postgres-shop.sql").read_text() + ORDERS,
    "catalog": MANY + ZEBRAS,
}
# Each goes on from where the last has left the cluster and the page.
CHECKS = [
    attention.a_starting_worker_claims_nothing,
    attention.an_empty_cluster_shows_its_workers,
    attention.a_halt_shows_its_remedy,
    attention.a_phone_shows_the_cause_without_scrolling,
    attention.a_pause_hides_no_halt,
    tables.charts_and_backfill_bars_move,
    tables.a_backfill_that_stands_still_is_not_shown_as_moving,
    attention.a_locked_table_needs_attention,
    tables.a_cancelled_backfill_is_not_done_and_its_drift_can_be_dismissed,
    controls.accept_lets_through_only_the_change_that_it_showed,
    controls.the_keyboard_keeps_its_place,
    controls.leaving_a_dialog_withdraws_its_request_and_closes_no_other,
    controls.with_healing_off_a_repair_is_a_verification,
    controls.a_toast_covers_no_button_on_a_phone,
    controls.a_refused_page_says_why_and_its_buttons_do_nothing,
    attention.a_paused_connector_that_loses_its_slot_comes_first,
    controls.a_deleted_connector_does_not_turn_into_another,
    tables.every_table_can_be_found_and_none_is_copied_under_no_data,
    tables.a_verification_shows_what_differs_and_a_backfill_mends_it,
    tables.a_repair_shows_its_progress_and_proves_the_table_equal,
    tables.a_finished_connector_says_so,
    attention.a_retry_shows_its_cause,
    serving.names_stay_text_and_whole,
    serving.the_lag_axis_has_short_labels_at_any_scale,
    serving.the_policy_forbids_markup,
    serving.another_site_cannot_submit_a_form,
    attention.a_worker_that_is_gone_is_not_shown_as_live,
    serving.run_shows_its_connector_with_no_buttons,
]


def watch(page: Page) -> list[str]:
    """Collects what no page of ours may do."""
    faults: list[str] = []

    def on_console(message: ConsoleMessage) -> None:
        # Some checks provoke a refusal, which the browser logs.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def on_error(error: Error) -> None:
        if SCREENSHOT_STYLE not in str(error.stack):
            faults.append(str(error.stack))

    def on_request(request: Request) -> None:
        if urlsplit(request.url).hostname != "127.0.0.1":
            faults.append(f"a request for {request.url}")

    page.on("console", on_console)
    page.on("request", on_request)
    page.on("pageerror", on_error)
    page.on("dialog", lambda dialog: faults.append(f"an alert: {dialog.message}"))
    return faults


def launch(playwright: Playwright, name: str) -> Browser:
    path = os.environ[f"TEST_{name.upper()}"]
    if name == "chromium":
        return playwright.chromium.launch(executable_path=path, args=QUIET_BROWSER)
    # This channel drives a stock Firefox, over WebDriver BiDi.
    return playwright.firefox.launch(executable_path=path, channel="moz-firefox")


def check_in(name: str, folder: Path, screenshots: Path | None) -> None:
    with ExitStack() as stack:
        boxes = {}
        for database, tables_sql in DATABASES.items():
            boxes[database] = box = Sandbox(database, folder)
            stack.callback(box.remove)
            box.sql(tables_sql)
        group = Sandbox("production", folder)
        stack.callback(group.remove)
        cluster = stack.enter_context(workers(group, 2))
        gateway = stack.enter_context(gateway_to(cluster[0].id))
        browser = launch(stack.enter_context(sync_playwright()), name)
        context = browser.new_context(device_scale_factor=1.5 if screenshots else 1)
        context.set_default_timeout(DEADLINE_MILLIS)
        world = World(context.new_page(), cluster, gateway, boxes, screenshots)
        faults = watch(world.page)
        for check in CHECKS:
            try:
                check(world)
            except Exception:
                if screenshots:
                    world.page.screenshot(path=screenshots / "failure.png", full_page=True)
                raise
            finally:
                if faults:
                    raise Failure("\n".join(faults))
            print(f"{name}: {check.__name__.replace('_', ' ')}: ok")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev page")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--browser", choices=BROWSERS, help="use only this one")
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER", help="save some there")
    arguments = parser.parse_args()
    expect.set_options(timeout=DEADLINE_MILLIS)
    for name in [arguments.browser] if arguments.browser else BROWSERS:
        check_in(name, arguments.folder, arguments.screenshots and arguments.screenshots / name)


main()
