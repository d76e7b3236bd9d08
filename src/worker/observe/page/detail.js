// The panel of the connector that is selected.

import * as actions from "./actions.js";
import { Chart, axisMillis, roundUp, roundUpMillis } from "./chart.js";
import { byId, partsOf, setText, syncButtons, syncList } from "./dom.js";
import { age, bytes, capitalize, compact, count, duration, plural, rate } from "./format.js";
import { showProblems } from "./problems.js";
import { showTables } from "./tables.js";

const panel = partsOf(byId("detail"));
const rowsPerSecond = (value) => `${rate(value)} rows/s`;
const charts = [
  new Chart(panel.rateChart, { field: "rate", stepMin: 1, step: roundUp, axis: compact, describe: rowsPerSecond }),
  new Chart(panel.lagChart, { field: "lag", stepMin: 500, step: roundUpMillis, axis: axisMillis, describe: duration }),
];

/** `redraw` is for when more has been learned between two reports. */
export function showDetail(connector, report, redraw) {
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
  syncButtons(panel.buttons, report.read_only ? [] : buttonsOf(connector));
  showProblems(panel.problems, connector, report);
  showFacts(health);
  showTables(connector, report, redraw);
}

function buttonsOf(connector) {
  const { isResting, state } = connector;
  const toggle = isResting ? { text: "Resume", isPrimary: true, act: actions.resume } : { text: "Pause", act: actions.pause };
  return [
    { key: "toggle", ...toggle, action: () => toggle.act(connector) },
    { text: "Restart", isEnabled: !isResting, action: () => actions.restart(connector) },
    { text: "Backfill…", isEnabled: state !== "finished", action: () => actions.backfill(connector) },
  ];
}

function showFacts(health) {
  const known = (value, format) => value != null && format(value);
  const facts = Object.entries(!health ? {} : {
    "Rows sent": count(health.rows),
    "Bytes sent": bytes(health.bytes),
    "Behind by": !health.is_finished && (known(health.lag_bytes, bytes) || known(health.lag_transactions, (n) => plural(n, "transaction"))),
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
