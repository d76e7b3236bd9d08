// The selected connector's tables. Its health has the first few, and the server is asked for more.

import * as actions from "./actions.js";
import { call, causeOf, request } from "./api.js";
import { byId, partsOf, setMessage, setText, syncButtons, syncList } from "./dom.js";
import { age, capitalize, count, plural, sentence } from "./format.js";
import { mendingButtons } from "./problems.js";
import { backfillOf, topicOf } from "./progress.js";

const SEARCH_FROM = 7;
const PAGE_TABLES = 100;
const TYPING_MILLIS = 250;
const REFRESH_MILLIS = 5_000;

/** The answer to the latest question of one kind. An answer to an earlier one is dropped. */
class Lookup {
  #key;
  #aborter;
  #state = {};

  constructor(delayMillis, refreshMillis) {
    Object.assign(this, { delayMillis, refreshMillis });
  }

  get(key, ask) {
    if (key !== this.#key) {
      this.#aborter?.abort();
      [this.#key, this.#state] = [key, { dueAt: 0 }];
    }
    if (this.#state.dueAt <= performance.now()) this.#fetch(this.#state, ask);
    return this.#state;
  }

  async #fetch(state, ask) {
    const { signal } = (this.#aborter = new AbortController());
    state.dueAt = Infinity;
    await new Promise((resolve) => setTimeout(resolve, this.delayMillis));
    const outcome = await ask(signal).then((answer) => ({ answer }), (error) => ({ error }));
    if (signal.aborted) return;
    const dueAt = performance.now() + (outcome.error ? REFRESH_MILLIS : this.refreshMillis);
    Object.assign(state, { answer: null, error: null, dueAt }, outcome);
    redraw();
  }
}

const section = partsOf(byId("tables"));
const listings = new Lookup(TYPING_MILLIS, REFRESH_MILLIS);
const verifications = new Lookup(0, Infinity);
let redraw = () => {};
let shownName = null;
let pages = 0;

function listingOf({ name, health }, report) {
  const own = health.listing ?? { tables: [], has_more: health.backfill.tables_total > 0 };
  const search = section.search.value.trim();
  const matching = own.tables.filter(({ table }) => table.toLowerCase().includes(search.toLowerCase()));
  if (!own.has_more || !(search || pages)) return { tables: matching, has_more: own.has_more };
  const route = `tables?${new URLSearchParams({ search, limit: Math.max(pages, 1) * PAGE_TABLES })}`;
  const ask = (signal) => (report.read_only ? request(`../${route}`, { signal }) : call("GET", name, route, { signal }));
  const { answer, error } = listings.get(JSON.stringify([name, route]), ask);
  if (!answer) return { tables: matching, note: error ? `Not all tables can be listed: ${causeOf(error)}.` : "Searching…" };
  const fresher = (entry) => own.tables.find(({ table }) => table === entry.table) ?? entry;
  return { ...answer, tables: answer.tables.map(fresher) };
}

/** The last verification in a sentence, and each table's result. */
async function verificationOf(name, signal) {
  const { state, started_at_millis: at, summary, halt } = await call("GET", name, "verify", { signal });
  const resultsOf = (topic) => topic.tables.map((table) => [table, { ...(topic.after_repair ?? topic), at }]);
  const results = new Map((summary?.topics ?? []).flatMap(resultsOf));
  const tally = [...Map.groupBy(results.values(), ({ result }) => result)].map(([result, all]) => `${count(all.length)} ${result}`);
  const repaired = summary?.topics.reduce((sum, topic) => sum + topic.repaired, 0);
  const notes = new Set(summary?.topics.flatMap((topic) => topic.notes));
  const outcome = {
    running: "is under way",
    done: [`found ${tally.join(", ") || "nothing to compare"}`, repaired && `it repaired ${plural(repaired, "key")}`, ...notes].filter(Boolean).join("; "),
    failed: `failed: ${halt?.cause}. ${capitalize(halt?.remedy ?? "")}`,
  }[state] ?? "was lost with its worker. Start it again";
  return { at, outcome, results, isRunning: state === "running" };
}

function showCell(row, cell, { tone, status, note, percent }, label) {
  row[cell].dataset.tone = tone ?? "plain";
  setText(row[`${cell}Status`], status);
  setMessage(row[`${cell}Note`], note || "");
  const bar = row[`${cell}Bar`];
  bar.hidden = percent === undefined;
  bar.ariaLabel = label;
  bar.ariaValueNow = percent;
  bar.firstElementChild.style.width = `${percent ?? 0}%`;
}

function rowButtons(connector, { table, backfill, uncaptured }, { needsMending }, canVerify) {
  if (backfill && backfill.phase !== "done") {
    return [{ text: "Cancel…", label: `Cancel the backfill of ${table}`, action: () => actions.cancelBackfill(connector, table) }];
  }
  const verify = { text: "Verify…", label: `Verify ${table}`, isEnabled: canVerify, action: () => actions.verify(connector, table) };
  const [repair, dismiss] = mendingButtons(connector, table);
  if (needsMending) return [repair, dismiss];
  return backfill && !uncaptured ? [verify, repair] : [];
}

function headerButtons(connector, canVerify) {
  const { paused, tables_left: left } = connector.health.backfill;
  const action = paused ? "resume" : "pause";
  return [
    (left || paused) && { key: "toggle", text: `${capitalize(action)} backfills`, action: () => actions.controlBackfills(connector, action) },
    left > 1 && { text: "Cancel backfills…", action: () => actions.cancelBackfill(connector) },
    { text: "Verify all…", isEnabled: canVerify, action: () => actions.verify(connector) },
  ].filter(Boolean);
}

export function showTables(connector, report, show) {
  const { name, health } = connector;
  redraw = show;
  if (name !== shownName) [shownName, pages, section.search.value] = [name, 0, ""];
  section.root.hidden = !health?.backfill.tables_total && !health?.listing;
  if (section.root.hidden) return;
  const { paused, tables_left: left, tables_total: total } = health.backfill;
  const [healing, now] = [health.healing?.tables_left, report.at_millis];
  const notes = [`${count(total)} captured`, left && `${count(left)} to backfill`, healing && `${count(healing)} to heal`];
  setText(section.tablesNote, [...notes, paused && "backfills paused"].filter(Boolean).join(" · "));
  section.search.hidden = total < SEARCH_FROM && !health.listing?.has_more && !section.search.value;

  const stamp = connector.verification;
  const last = stamp && verifications.get(JSON.stringify([name, stamp]), (signal) => verificationOf(name, signal)).answer;
  setMessage(section.verification, last ? sentence(`a verification that began ${age(now - last.at)} ago ${last.outcome}`) : "");
  const canVerify = connector.isFlowing && !last?.isRunning;
  const isReadOnly = report.read_only || connector.state === "finished";
  section.root.classList.toggle("read-only", isReadOnly);
  syncButtons(section.tableButtons, isReadOnly ? [] : headerButtons(connector, canVerify));

  const { tables, has_more: hasMore, note } = listingOf(connector, report);
  setText(section.searchNote, note ?? (tables.length ? "" : "No table matches."));
  section.more.hidden = !hasMore;
  syncList(section.rows, "table-row", tables, ({ table }) => JSON.stringify([name, table]), (row, entry) => {
    const topic = topicOf(entry, connector, last?.results.get(entry.table), now);
    setText(row.table, entry.table);
    showCell(row, "backfill", backfillOf(entry, connector, now), `Backfill of ${entry.table}`);
    showCell(row, "topic", topic, `Healing of ${entry.table}`);
    syncButtons(row.actions, isReadOnly ? [] : rowButtons(connector, entry, topic, canVerify));
  });
}

section.search.oninput = () => {
  pages = 0;
  redraw();
};
section.more.onclick = () => {
  pages = Math.max(pages, section.search.value.trim() ? 1 : 0) + 1;
  redraw();
};
