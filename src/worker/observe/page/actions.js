// What the buttons do: calls of the worker's REST API. Each takes a connector as the page shows it.

import { call } from "./api.js";
import { ask, failureOf, toast } from "./dialog.js";
import { byId, setMessage } from "./dom.js";
import { capitalize } from "./format.js";

/** A request is stored, and only a connector that runs reads it. */
const stored = ({ isFlowing }, what) => `Asked to ${what}${isFlowing ? "" : ", once the connector runs"}`;

async function perform({ name }, method, route, done) {
  const failure = byId("failure");
  setMessage(failure, "");
  try {
    await call(method, name, route);
    toast(done);
  } catch (error) {
    setMessage(failure, `${name}: ${failureOf(error)}`);
    failure.scrollIntoView({ block: "nearest" });
  }
}

/** Asks, and then posts `body`. It and `done` may be functions of the table that was entered. */
function confirmThenPost({ name }, route, { body, done, ...question }) {
  const given = (value, table) => (value instanceof Function ? value(table) : value);
  const send = (signal, table) => call("POST", name, route, { body: given(body, table), signal }).then(() => given(done, table));
  ask(name, { ...question, send });
}

export const pause = (connector) => perform(connector, "PUT", "pause", `Pausing ${connector.name}`);
export const resume = (connector) => perform(connector, "PUT", "resume", `Resuming ${connector.name}`);
export const restart = (connector) => perform(connector, "POST", "restart?includeTasks=true", `Restarting ${connector.name}`);

export const controlBackfills = (connector, action) =>
  perform(connector, "POST", `backfill/${action}`, stored(connector, `${action} the backfills`));

export const backfill = (connector) =>
  confirmThenPost(connector, "backfill", {
    title: `Backfill a table of ${connector.name}`,
    text: "Every row is read and sent to the table's topic. Changes keep streaming meanwhile.",
    confirm: "Start backfill",
    tables: connector.health?.backfill.tables.map(({ table }) => table) ?? [],
    body: (table) => ({ tables: [table] }),
    done: (table) => stored(connector, `backfill ${table}`),
  });

/** With no `table`, every backfill. */
export const cancelBackfill = (connector, table) =>
  confirmThenPost(connector, "backfill/cancel", {
    title: table ? `Cancel the backfill of ${table}?` : `Cancel every backfill of ${connector.name}?`,
    text: "Rows that have been sent stay in the topic. A table whose first backfill is cancelled lacks the rest, and has drift.",
    confirm: table ? "Cancel the backfill" : "Cancel the backfills",
    body: { tables: table ? [table] : [] },
    done: stored(connector, table ? `cancel the backfill of ${table}` : "cancel the backfills"),
  });

/** With no `table`, all of them. */
export const verify = (connector, table) =>
  confirmThenPost(connector, "verify", {
    title: `Verify ${table ?? `every table of ${connector.name}`}?`,
    text: "Every row is read from the database and from Kafka, and the two are compared. Nothing is changed.",
    confirm: "Start verifying",
    body: { tables: table ? [table] : [] },
    done: `Verifying ${table ?? connector.name}`,
  });

/** What a verification has found is repaired by another, which holds the table to the same standard. */
export const repairsByHealing = ({ health, attention }, table) =>
  !health?.healing?.is_off && !attention.some((it) => it.reason === "differs" && it.table === table);

export function repair(connector, table) {
  const heals = repairsByHealing(connector, table);
  confirmThenPost(connector, heals ? "heal" : "verify", {
    title: `Repair ${table}?`,
    text: "The table is compared with its topic. Rows that differ are sent again, and rows that are gone get a delete.",
    confirm: "Start the repair",
    body: { tables: [table], ...(!heals && { repair: true }) },
    done: stored(connector, `repair ${table}`),
  });
}

export function dismiss(connector, table) {
  const causes = ({ attention, health }) =>
    JSON.stringify([attention, health?.drift ?? []].flat().filter((it) => it.table === table).map((it) => it.cause));
  confirmThenPost(connector, "heal", {
    title: `Take the topic of ${table} as it is?`,
    text: "The warning goes away, and nothing is mended: consumers keep any rows that are missing, stale or extra.",
    confirm: "Dismiss the warning",
    holds: (latest) => causes(latest) === causes(connector),
    body: { tables: [table], dismiss: true },
    done: stored(connector, `dismiss the warning of ${table}`),
  });
}

/** The request names the change, so that it can let no later one through. */
export const accept = (connector, { table, cause }) =>
  confirmThenPost(connector, "accept", {
    title: `Accept the change to ${table}?`,
    text: `${capitalize(cause)}. The connector will go on past this, so the topic's consumers must be ready for it.`,
    confirm: connector.isResting ? "Accept" : "Accept and restart",
    holds: ({ health }) => health?.halt && health.blocked.some((it) => it.table === table && it.cause === cause),
    body: { table, change: cause },
    done: `Accepted the change to ${table}${connector.isResting ? ", for when the connector is resumed" : ""}`,
  });
