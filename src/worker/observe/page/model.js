// Turns the worker's reports into what the page shows: a state for each connector, and its history.

const HISTORY_MILLIS = 10 * 60_000;
// A connector's worker publishes its health within this time of a change, and at least every 30 s.
const PUBLISH_MILLIS = 4_000;

// Of a connector that needs no attention. Whether one does is the server's to say.
const TONES = { starting: "busy", restarting: "busy", backfilling: "busy", streaming: "good" };
const RANKS = { bad: 0, warn: 1, busy: 2, good: 2, idle: 3 };

let histories = new Map();

export const toneOf = ({ severity }) => (severity === "critical" ? "bad" : "warn");

function stateOf({ state, health, attention }) {
  const unknown = attention.find(({ reason }) => reason === "silent" || reason === "unassigned");
  if (unknown) return unknown.reason;
  if (state === "FAILED") return "halted";
  // In Connect's terms, a connector that has a worker is unassigned until it first streams.
  if (state !== "RUNNING" && state !== "UNASSIGNED") return state.toLowerCase();
  if (health?.is_finished) return "finished";
  if (!health || health.state === "stopped") return "starting";
  const { tables_left: left, paused } = health.backfill;
  return health.state === "streaming" && left && !paused ? "backfilling" : health.state;
}

/** Rows and bytes a second, from the counters of two documents. */
function ratesOf(history, health, now) {
  const last = history.health;
  if (!last || !health || health.rows < last.rows) return {};
  if (health.at_millis <= last.at_millis) {
    return now - history.changedAt > PUBLISH_MILLIS ? { rate: 0, byteRate: 0 } : history.rates;
  }
  // After an idle spell, the new rows are of its end and not of all of it.
  const millis = Math.min(health.at_millis - last.at_millis, now - history.seenAt + PUBLISH_MILLIS / 2);
  const perSecond = (counter) => ((health[counter] - last[counter]) * 1000) / millis;
  return { rate: perSecond("rows"), byteRate: perSecond("bytes") };
}

/** A connector that is behind and at rest reports rarely, and falls further behind meanwhile. */
function lagOf(health, now) {
  if (health?.lag_millis == null || health.is_finished) return null;
  const isFalling = health.state !== "streaming" && (health.lag_bytes ?? health.lag_transactions) !== 0;
  return health.lag_millis + (isFalling ? Math.max(0, now - health.at_millis) : 0);
}

function follow({ name, health }, isCurrent, now) {
  const history = histories.get(name) ?? { samples: [] };
  const rates = isCurrent ? ratesOf(history, health, now) : {};
  // Until the next document is due, a sample only stands in for it.
  const isInterim = rates === history.rates && rates.rate > 0;
  const sample = { at: now, lag: isCurrent ? lagOf(health, now) : null, ...rates, isInterim };
  const isKept = ({ at, isInterim }) => !isInterim && at > now - HISTORY_MILLIS && at < now;
  return {
    health,
    rates,
    seenAt: now,
    changedAt: health?.at_millis === history.health?.at_millis ? history.changedAt : now,
    samples: [...history.samples.filter(isKept), sample],
  };
}

/** The report's connectors, with those that need attention first. */
export function digest(report) {
  const now = report.at_millis;
  const followed = new Map();
  const connectors = report.connectors.map((connector) => {
    const state = stateOf(connector);
    const history = follow(connector, state !== "silent" && state !== "unassigned", now);
    followed.set(connector.name, history);
    const { samples } = history;
    const tone = connector.attention.length ? toneOf(connector.attention[0]) : (TONES[state] ?? "idle");
    const isFlowing = state === "streaming" || state === "backfilling";
    const isResting = connector.state === "PAUSED" || connector.state === "STOPPED";
    return { ...connector, ...samples.at(-1), state, tone, isFlowing, isResting, samples };
  });
  histories = followed;
  return connectors.sort((a, b) => RANKS[a.tone] - RANKS[b.tone] || a.name.localeCompare(b.name));
}
