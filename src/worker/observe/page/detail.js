// The panel of the connector that is selected.

import * as actions from "./actions.js";
import { Chart, axisMillis, roundUp, roundUpMillis } from "./chart.js";
import { byId, partsOf, setMessage, setText, syncList } from "./dom.js";
import { age, bytes, capitalize, clock, compact, count, duration, plural, rate } from "./format.js";

const BACKFILL_IDLE_MILLIS = 60_000;
const DONE_TABLES_SHOWN = 6;

const panel = partsOf(byId("detail"));
const rowsPerSecond = (value) => `${rate(value)} rows/s`;
const charts = [
  new Chart(panel.rateChart, { field: "rate", stepMin: 1, step: roundUp, axis: compact, describe: rowsPerSecond }),
  new Chart(panel.lagChart, { field: "lag", stepMin: 500, step: roundUpMillis, axis: axisMillis, describe: duration }),
];

export function showDetail(connector, report) {
  panel.root.hidden = !connector;
  if (!connector) return;
  const { name, state, tone, worker, health } = connector;
  setText(panel.name, name);
  setText(panel.state, capitalize(state));
  panel.state.dataset.tone = tone;
  const lasted = health && `${capitalize(health.state)} for ${age(report.at_millis - health.since_millis)}`;
  const isKnown = state === health?.state || state === "backfilling";
  setText(panel.where, [isKnown && lasted, worker && `Worker\u00a0${worker}`].filter(Boolean).join(" · "));
  setText(panel.rate, connector.rate == null ? "–" : rowsPerSecond(connector.rate));
  setText(panel.lag, duration(connector.lag));
  charts.forEach((chart) => chart.draw(connector.samples));
  showButtons(connector, report);
  showProblems(connector, report);
  showFacts(health);
  showTables(connector, report);
}

function showButtons({ name, state, health }, report) {
  const isResting = state === "paused" || state === "stopped";
  panel.buttons.hidden = report.read_only;
  panel.resume.hidden = !isResting;
  panel.pause.hidden = panel.restart.hidden = isResting;
  panel.pause.onclick = () => actions.pause(name);
  panel.resume.onclick = () => actions.resume(name);
  panel.restart.onclick = () => actions.restart(name);
  panel.backfill.onclick = () => actions.backfill(name, health?.backfill.tables.map(({ table }) => table) ?? []);
}

function* problemsOf({ state, tone, trace, health }, now) {
  if (state === "unassigned") {
    yield { tone, title: "Unassigned", cause: "no worker runs it at present, so its log piles up" };
  } else if (state === "silent") {
    const cause = "its worker has stopped reporting, so the figures here are old";
    yield { tone, title: "Silent", cause, since: health.at_millis };
  } else if (state === "halted" && health?.halt) {
    yield { tone, title: "Halted", ...health.halt, since: health.since_millis, changes: health.blocked };
  } else if (state === "halted") {
    const [, code, cause, remedy] = /^\[(.+?)\] (.*)\. Remedy: (.*?)\.$/s.exec(trace) ?? [];
    yield { tone, title: "Halted", code, cause: cause ?? trace ?? "no cause is known", remedy };
  } else if (state === "retrying" || state === "stalled") {
    yield { tone, title: capitalize(state), cause: health.cause, since: health.since_millis };
  }
  if (!health) return;
  const movedAt = health.backfill.moved_at_millis;
  if (state === "backfilling" && movedAt && now - movedAt > BACKFILL_IDLE_MILLIS) {
    const cause = "it may be waiting for a lock, a long transaction or the stream, or be reading a keyless table";
    yield { tone: "warn", title: "The backfill is not moving", cause, since: movedAt };
  }
  if (health.log_warning) yield { tone: "warn", title: "Log at risk", cause: health.log_warning };
  for (const { table, cause, remedy } of health.uncaptured ?? []) {
    yield { tone: "bad", title: `${table} is not captured`, cause, remedy };
  }
  for (const { table, cause } of health.drift) {
    yield { tone: "warn", title: `Drift in ${table}`, cause, remedy: "mend the cause and run `rowferry heal`, or take the topic as it is with `rowferry heal --dismiss`" };
  }
  for (const { table, state, cause } of health.healing?.tables ?? []) {
    if (state === "healing") yield { tone: "idle", title: `Healing ${table}`, cause };
  }
  if (health.refused_signal) yield { tone: "idle", title: "Last refused request", cause: health.refused_signal };
}

function showProblems(connector, report) {
  const problems = [...problemsOf(connector, report.at_millis)];
  syncList(panel.problems, "problem", problems, ({ title }) => title, (row, problem) => {
    const { since, remedy } = problem;
    row.root.dataset.tone = problem.tone;
    setText(row.title, problem.title);
    setText(row.code, problem.code);
    setText(row.since, since && `since ${clock(since)}, ${age(report.at_millis - since)} ago`);
    setMessage(row.cause, `${capitalize(problem.cause)}.`);
    setMessage(row.remedy, `${capitalize(remedy ?? "")}.`);
    row.remedyLine.hidden = !remedy;
    const changes = (!report.read_only && problem.changes) || [];
    syncList(row.accepts, "accept-button", changes, ({ table }) => table, ({ root }, change) => {
      setText(root, `Accept the change to ${change.table}…`);
      root.onclick = () => actions.accept(connector.name, change);
    });
  });
}

function showFacts(health) {
  const known = (value, format) => value != null && format(value);
  const facts = Object.entries(!health ? {} : {
    "Rows sent": count(health.rows),
    "Bytes sent": bytes(health.bytes),
    "Behind by": known(health.lag_bytes, bytes) || known(health.lag_transactions, (n) => plural(n, "transaction")),
    "Log retained": known(health.retained_bytes, bytes),
    "Room for log": known(health.room_bytes, bytes),
    "Last commit": known(health.commit_millis, duration),
    Retries: count(health.retries),
    Position: health.position,
  });
  syncList(panel.facts, "fact", facts.filter(([, value]) => value), ([label]) => label, (row, [label, value]) => {
    row.root.classList.toggle("wide", value.length > 13);
    setText(row.label, label);
    setText(row.value, value);
  });
}

function progressOf({ phase, rows_sent: sent, rows_estimate: estimate }) {
  if (phase === "done") return { share: 1, note: "Done" };
  if (phase === "waiting") return { share: 0, note: estimate ? `Waiting, about ${plural(estimate, "row")}` : "Waiting" };
  // The estimate comes from the server's statistics, which can be missing or stale.
  if (sent >= estimate) return { share: null, note: plural(sent, "row") };
  const share = sent / estimate;
  return { share, note: `${count(sent)} of about ${compact(estimate)} · ${Math.floor(share * 100)}%` };
}

function showTables({ name, health }, report) {
  panel.tablesSection.hidden = !health?.backfill.tables_total;
  if (panel.tablesSection.hidden) return;
  const { paused, tables, tables_left: left, tables_total: total } = health.backfill;
  setText(panel.tablesNote, `${count(total - left)} of ${plural(total, "table")} done${paused ? ", paused" : ""}`);
  const canToggle = !report.read_only && (left || paused);
  setText(panel.toggleBackfill, canToggle ? `${paused ? "Resume" : "Pause"} backfill` : "");
  panel.toggleBackfill.onclick = () => (paused ? actions.resumeBackfill : actions.pauseBackfill)(name);
  const shown = tables.slice(0, left + DONE_TABLES_SHOWN);
  setText(panel.moreTables, shown.length < total ? `And ${count(total - shown.length)} more.` : "");
  syncList(panel.tables, "table-row", shown, ({ table }) => table, (row, table) => {
    const { share, note } = progressOf(table);
    row.root.dataset.phase = share === null ? "unmeasured" : table.phase;
    row.fill.style.width = `${(share ?? 1) * 100}%`;
    row.bar.ariaLabel = table.table;
    row.bar.ariaValueNow = share === null ? null : Math.floor(share * 100);
    setText(row.name, table.table);
    setText(row.note, note);
  });
}
