// Shows what the server says needs attention, and what to do in a state that needs none.

import * as actions from "./actions.js";
import { setMessage, setText, syncButtons, syncList } from "./dom.js";
import { age, capitalize, clock, sentence } from "./format.js";
import { toneOf } from "./model.js";

// A reason that is not here is its own title.
const TITLES = {
  "cannot-resume": "Cannot resume",
  "topic-lost": "A topic is gone",
  "slot-running-out": "The slot is running out",
  "log-expiring": "The log is expiring",
  "log-at-risk": "The log is at risk",
  "log-retained": "Much log is retained",
  "far-behind": "Far behind",
  "backfill-blocked": "A backfill is blocked",
  "backfill-stuck": "The backfill is not moving",
  uncaptured: "A table is not captured",
  differs: "A table differs",
};

const PILES_UP = "changes wait in the database's log, which the database may not keep for ever";
const WAIT = "wait: if it cannot start, the cause will show here";
const NOTES = {
  starting: { cause: "it is connecting, and checking its stored state", remedy: WAIT },
  restarting: { cause: "it is stopping, and will start again", remedy: WAIT },
  paused: { cause: PILES_UP, remedy: "resume it when you are ready" },
  stopped: { cause: PILES_UP, remedy: "resume it when you are ready" },
  finished: {
    cause: "its backfill has ended, and under snapshot.mode=initial_only it streams no changes",
    remedy: "none is needed",
  },
};

export const titleOf = ({ reason }) => TITLES[reason] ?? capitalize(reason.replaceAll("-", " "));

function* cardsOf({ state, attention, health }) {
  for (const problem of attention) yield { ...problem, title: titleOf(problem), tone: toneOf(problem) };
  if (NOTES[state] && !attention.length) yield { ...NOTES[state], title: capitalize(state), tone: "idle" };
  if (health?.refused_signal) {
    yield { title: "Last refused request", tone: "idle", cause: health.refused_signal, remedy: "correct it, and ask again" };
  }
}

function buttonsOf(connector, { reason, table }) {
  if (reason === "halted") {
    return (connector.health?.blocked ?? []).map((change) => ({
      text: `Accept the change to ${change.table}…`,
      isPrimary: true,
      action: () => actions.accept(connector, change),
    }));
  }
  return table && (reason === "drift" || reason === "differs") ? mendingButtons(connector, table) : [];
}

export function mendingButtons(connector, table) {
  // A request to heal can wait for the connector to run, and a verification cannot.
  const canRepair = connector.isFlowing || (actions.repairsByHealing(connector, table) && connector.state !== "finished");
  return [
    { text: "Repair…", label: `Repair ${table}`, isEnabled: canRepair, action: () => actions.repair(connector, table) },
    { text: "Dismiss…", label: `Dismiss ${table}`, action: () => actions.dismiss(connector, table) },
  ];
}

export function showProblems(list, connector, report) {
  const keyOf = ({ title, table }) => JSON.stringify([connector.name, title, table]);
  syncList(list, "problem", [...cardsOf(connector)], keyOf, (row, card) => {
    const since = card.since_millis;
    row.root.dataset.tone = card.tone;
    setText(row.title, card.title);
    setText(row.code, card.code);
    setText(row.since, since && `since ${clock(since)}, ${age(report.at_millis - since)} ago`);
    setMessage(row.cause, sentence(card.cause, card.table));
    setMessage(row.remedy, sentence(card.remedy));
    syncButtons(row.actions, report.read_only ? [] : buttonsOf(connector, card));
  });
}
