// Words for one table: how far its backfill is, and whether its topic is known to equal it.

import { age, compact, count, plural, roughly } from "./format.js";

const PACE_MILLIS = 60_000;
const PACE_MIN_MILLIS = 3_000;
const DIFFERENCES = ["missing", "stale", "extra", "split"];

// The last minute's counts of each piece of work that is shown.
const paces = new Map();

/** `null` until the work has been seen to move, and whenever it has stood still for a minute. */
function millisLeft(key, done, total, now) {
  paces.forEach((samples, key) => samples.at(-1).at > now - PACE_MIN_MILLIS * 2 || paces.delete(key));
  const earlier = (paces.get(key) ?? []).filter((it) => it.at > now - PACE_MILLIS && it.at < now && it.done <= done);
  paces.set(key, [...earlier, { at: now, done }]);
  const [first] = earlier;
  if (!first || now - first.at < PACE_MIN_MILLIS || done === first.done) return null;
  return ((total - done) * (now - first.at)) / (done - first.done);
}

/** The total is the server's estimate, which can be missing or stale. Then there is no share. */
function measure(key, done, total, isMoving, now) {
  if (done >= total) return {};
  const left = isMoving ? millisLeft(key, done, total, now) : null;
  const percent = Math.floor((done / total) * 100);
  return { percent, share: `${percent}%`, left: left !== null && `${roughly(left)} left` };
}

const joined = (...parts) => parts.filter(Boolean).join(" · ");

function endingOf({ outcome, rows } = {}) {
  const sent = plural(rows, "row");
  return {
    copied: { status: "Copied", note: `${sent} sent` },
    filtered: { status: "Copied by a filter", note: `${sent} sent` },
    cancelled: { status: "Cancelled", note: `after ${sent}` },
    skipped: { status: "Not copied", note: "left out by the settings" },
  }[outcome] ?? { status: "No backfill under way", note: "how the last one ended is not recorded" };
}

export function backfillOf({ table, backfill }, { name, health, isFlowing }, now) {
  if (!backfill) return { status: "–" };
  const { phase, rows_sent: sent, rows_estimate: estimate } = backfill;
  if (phase === "done") return endingOf(backfill.last_backfill);
  const hindrance = (!isFlowing && "Not running") || (health.backfill.paused && "Paused") || (backfill.is_held_up && "Blocked");
  const tone = hindrance === "Blocked" ? "warn" : hindrance || phase === "waiting" ? "idle" : "busy";
  if (phase === "waiting") return { tone, status: hindrance || "Waiting", note: estimate ? `about ${plural(estimate, "row")}` : "" };
  const { percent, share, left } = measure(JSON.stringify([name, table]), sent, estimate, !hindrance, now);
  const note = share ? `${count(sent)} of about ${compact(estimate)} rows` : `${plural(sent, "row")} so far`;
  return { tone, status: joined(hindrance || "Copying", share, left), note, percent };
}

function healingOf({ table, cause }, { name, health, isFlowing }, now) {
  const { comparing, stage, done, total } = health.healing ?? {};
  if (!isFlowing || health.backfill.paused) return { tone: "idle", status: "To be healed", note: cause };
  if (!stage || !comparing?.includes(table)) return { tone: "busy", status: "Healing", note: cause };
  const { percent, share, left } = measure(JSON.stringify([name, table, stage]), done, total, true, now);
  return { tone: "busy", status: joined("Healing", share, left && `${left} in this step`), note: joined(stage, cause), percent };
}

/** `result` is the table's part of the last verification, if it has one. */
export function topicOf(entry, connector, result, now) {
  const { table, state, cause, uncaptured, kept_rows: kept } = entry;
  const isLatest = result?.at > (entry.equal_at_millis ?? 0);
  const equalAt = isLatest && result.result === "equal" ? result.at : entry.equal_at_millis;
  const proven = equalAt && `proven equal ${age(now - equalAt)} ago`;
  const counts = isLatest && DIFFERENCES.filter((kind) => result[kind]).map((kind) => `${count(result[kind])} ${kind}`).join(", ");
  const isFlagged = connector.attention.some((it) => it.reason === "differs" && (it.table === table || (!it.table && counts)));
  const verdict = () => {
    if (uncaptured) return { tone: "warn", status: "Not captured", note: uncaptured };
    if (state === "drifted") return { tone: "warn", status: "Drift", note: cause, needsMending: true };
    if (state === "healing") return healingOf(entry, connector, now);
    if (isFlagged) return { tone: "warn", status: "Differs", note: counts, needsMending: true };
    if (state === "gone") return { status: "Gone", note: "it was dropped, or is no longer captured" };
    if (counts) return { status: "Differed when verified", note: counts };
    if (equalAt && equalAt === result?.at) return { tone: "good", status: "Equal", note: plural(result.rows, "row") };
    if (state === "equal") return { tone: "good", status: "Equal", note: cause };
    const status = state === "incomparable" ? "Cannot be compared" : "Not compared";
    return { status, note: (isLatest && result.reason) || cause };
  };
  const { note, ...shown } = verdict();
  const when = proven && (shown.status === "Equal" ? proven : `last ${proven}`);
  return { ...shown, note: joined(note, when, kept && `${plural(kept, "dropped row")} kept`) };
}
