// Asks the worker for a report each second, and shows it.

import { Refusal, addressOf, causeOf, request } from "./api.js";
import { drawSpark } from "./chart.js";
import { showDetail } from "./detail.js";
import { reviewDialog } from "./dialog.js";
import { byId, partsOf, rescueFocus, setMessage, setText, syncList } from "./dom.js";
import { bytes, capitalize, clock, duration, plural, rate, sentence } from "./format.js";
import { digest } from "./model.js";
import { titleOf } from "./problems.js";

const POLL_MILLIS = 1_000;
const ANSWER_MILLIS = 8_000;
const PROBE_MILLIS = 2_000;
const FILTER_FROM = 9;

const tiles = partsOf(byId("tiles"));
const chosenName = () => new URLSearchParams(location.hash.slice(1)).get("connector");
const linkTo = (name) => `#${new URLSearchParams({ connector: name })}`;
let report = null;
let connectors = [];
let isLive = false;
let shownName = null;

function show() {
  if (!report) return;
  // Only the reader changes which is shown, so that no button can come to act on another.
  shownName = chosenName() ?? shownName ?? connectors[0]?.name;
  const selected = connectors.find(({ name }) => name === shownName);
  const unwell = connectors.filter(({ attention }) => attention.length);
  document.title = `${!isLive ? "(?) " : unwell.length ? `(${unwell.length}) ` : ""}rowferry`;
  setText(byId("group"), report.group);
  setText(byId("version"), `rowferry ${report.version}`);
  setText(byId("example"), `curl --json @connector.json ${addressOf("../connectors")}`);
  byId("starting").hidden = !report.is_starting;
  byId("empty").hidden = connectors.length > 0 || report.is_starting || !isLive || Boolean(report.notice);
  byId("absent").hidden = Boolean(selected) || !connectors.length;
  setText(byId("absent-name"), shownName);
  byId("columns").classList.toggle("single", report.read_only);
  showUnwell(unwell);
  showTiles(unwell);
  showConnectors(selected);
  showWorkers();
  showDetail(selected, report, show);
  reviewDialog(connectors, isLive && !report.is_starting);
  rescueFocus();
}

/** On a narrow screen, where the panel is far down. */
function showUnwell(unwell) {
  syncList(byId("unwell"), "unwell-row", unwell, ({ name }) => name, (row, { name, tone, attention: [worst] }) => {
    Object.assign(row.link, { href: linkTo(name), onclick: showPanel }).dataset.tone = tone;
    setText(row.name, name);
    setText(row.title, titleOf(worst));
    setMessage(row.cause, sentence(worst.cause, worst.table));
  });
}

/** That none needs attention is said only when it is known. */
function verdictOf(unwell) {
  if (!isLive || report.is_starting) return "Attention: not known";
  if (unwell.length) return `${unwell.length} need${unwell.length > 1 ? "" : "s"} attention`;
  if (report.notice) return "This may be out of date";
  const isUnexamined = ({ state, health }) => !health || health.is_unexamined || state === "starting" || state === "restarting";
  const unexamined = connectors.filter(isUnexamined).length;
  return unexamined ? `Checking ${plural(unexamined, "connector")}` : "None needs attention";
}

function showTiles(unwell) {
  const sum = (field) => connectors.reduce((total, connector) => total + (connector[field] ?? 0), 0);
  const most = (tile, valueOf, format) => {
    const [first] = connectors.filter((c) => valueOf(c) != null).sort((a, b) => valueOf(b) - valueOf(a));
    setText(tiles[tile], format(first && valueOf(first)));
    setText(tiles[`${tile}Note`], first && valueOf(first) ? first.name : "");
  };
  setText(tiles.streaming, report.is_starting ? "–" : `${connectors.filter(({ isFlowing }) => isFlowing).length} of ${connectors.length}`);
  setText(tiles.streamingNote, verdictOf(unwell));
  tiles.streamingNote.dataset.tone = unwell[0]?.tone ?? "idle";
  const isMeasured = connectors.some((connector) => connector.rate != null);
  setText(tiles.rate, rate(isMeasured ? sum("rate") : null));
  setText(tiles.rateNote, isMeasured ? `${bytes(sum("byteRate"))}/s` : "");
  most("lag", ({ lag }) => lag, duration);
  most("retained", ({ health }) => health?.retained_bytes, bytes);
}

function showConnectors(selected) {
  const filter = byId("filter");
  byId("connectors-card").hidden = report.read_only || !connectors.length;
  filter.hidden = connectors.length < FILTER_FROM && !filter.value;
  const matching = connectors.filter(({ name }) => name.toLowerCase().includes(filter.value.toLowerCase()));
  syncList(byId("connectors"), "connector-row", matching, ({ name }) => name, (row, connector) => {
    const { name, state, attention: [worst] } = connector;
    const flow = connector.isFlowing && !worst && connector.rate != null && `${rate(connector.rate)} rows/s`;
    Object.assign(row.link, { href: linkTo(name), onclick: showPanel });
    row.link.ariaCurrent = connector === selected ? "true" : null;
    row.link.dataset.tone = connector.tone;
    setText(row.name, name);
    const concern = worst && (worst.reason === state ? worst.code : titleOf(worst).toLowerCase());
    setText(row.note, [capitalize(state), concern, flow].filter(Boolean).join(" · "));
    drawSpark(row.spark, connector.samples, "rate");
  });
}

function showWorkers() {
  byId("workers-card").hidden = !report.workers.length;
  syncList(byId("workers"), "worker-row", report.workers, ({ id }) => id, (row, { id, is_self: isSelf }) => {
    const owned = connectors.filter(({ worker }) => worker === id).length;
    setText(row.name, id);
    setText(row.note, plural(owned, "connector") + (isSelf ? " · serves this page" : ""));
  });
}

function showConnection(label, notice) {
  byId("connection").dataset.tone = !isLive ? "bad" : notice ? "warn" : "good";
  setText(byId("connection"), label);
  setText(byId("notice"), notice);
  document.body.classList.toggle("disconnected", !isLive);
}

async function fetchReport() {
  const ask = (millis, credentials) => request("overview", { signal: AbortSignal.timeout(millis), credentials });
  // While the browser asks for a password it holds the request back, unless that may carry none.
  const answer = await ask(ANSWER_MILLIS).catch((error) => (error.name === "TimeoutError" ? ask(PROBE_MILLIS, "omit") : Promise.reject(error)));
  if (!answer?.connectors) throw new Refusal(200, "something other than rowferry answers: if it is a login page, reload");
  return answer;
}

async function poll() {
  const isFirst = !report;
  try {
    report = await fetchReport();
    [connectors, isLive] = [digest(report), true];
    showConnection(report.is_starting ? "Starting" : report.notice ? "Out of date" : "Live", report.notice && sentence(report.notice));
  } catch (error) {
    isLive = false;
    const shown = report ? ` This is how things stood at ${clock(report.at_millis)}.` : "";
    showConnection(error.status === 401 ? "Signed out" : "Disconnected", sentence(causeOf(error)) + shown);
  }
  setTimeout(poll, POLL_MILLIS);
  show();
  if (isFirst && chosenName()) showPanel();
}

/** On a narrow screen the panel lies below the list. */
function showPanel() {
  const isBelow = matchMedia("(max-width: 960px)").matches;
  requestAnimationFrame(() => byId("detail").firstElementChild.scrollIntoView({ block: isBelow ? "start" : "nearest" }));
}

byId("filter").oninput = show;
window.onhashchange = () => {
  setMessage(byId("failure"), "");
  show();
  showPanel();
};
poll();
