// The dialog that asks before an action, and the toast that follows one.

import { Refusal, causeOf } from "./api.js";
import { byId, copyOf, isEnabled, rescueFocus, setEnabled, setMessage, setText } from "./dom.js";
import { sentence } from "./format.js";

const TOAST_MILLIS = 6_000;
let toastTimer;
// Checks the open dialog against the latest report.
let review = null;

export function toast(text, tone = "good") {
  const element = byId("toast");
  element.dataset.tone = tone;
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), TOAST_MILLIS);
}

/** A request that got no answer may still have arrived. */
export const failureOf = (error) =>
  sentence(error instanceof Refusal ? error.message : `${causeOf(error)}, so this may or may not have been done`);

export const reviewDialog = (connectors, isLive) => review?.(connectors, isLive);

/**
 * Each question has an element and a request of its own, so that no answer can reach another.
 * `send` gives the words for its success; after a refusal the dialog stays open. `holds` says
 * whether what the dialog shows is still true of the connector. Once it is not, nothing can be sent.
 */
export function ask(name, { title, text, confirm, tables, holds = () => true, send }) {
  const dialog = copyOf("dialog");
  const aborter = new AbortController();
  let [isWaiting, isStale, isConnected] = [false, false, true];
  const showConfirm = () => {
    setText(dialog.confirm, isWaiting ? "Waiting…" : confirm);
    setEnabled(dialog.confirm, !isWaiting && !isStale && isConnected);
  };
  const close = () => {
    if (isWaiting) toast("Withdrawn, unless the worker had already stored it", "idle");
    aborter.abort();
    review = null;
    dialog.root.close();
    dialog.root.remove();
    rescueFocus();
  };
  review = (connectors, isLive) => {
    const connector = connectors.find((connector) => connector.name === name);
    isConnected = isLive;
    if (isLive && !isWaiting && !isStale && !(connector && holds(connector))) {
      isStale = true;
      const change = connector ? "This has changed since the dialog was opened" : "The connector has been deleted";
      setMessage(dialog.refusal, `${change}. Close the dialog, and look again.`);
    }
    showConfirm();
  };
  dialog.cancel.onclick = close;
  dialog.root.oncancel = dialog.root.onclose = () => aborter.signal.aborted || close();
  dialog.form.onsubmit = async (event) => {
    event.preventDefault();
    if (!isEnabled(dialog.confirm)) return;
    isWaiting = true;
    showConfirm();
    const outcome = await send(aborter.signal, dialog.table.value).then((done) => ({ done }), (error) => ({ error }));
    if (aborter.signal.aborted) return;
    isWaiting = false;
    showConfirm();
    if (outcome.error) return setMessage(dialog.refusal, failureOf(outcome.error));
    close();
    toast(outcome.done);
  };
  setText(dialog.title, title);
  setMessage(dialog.text, text);
  showConfirm();
  dialog.field.hidden = dialog.table.disabled = !tables;
  dialog.names.append(...(tables ?? []).map((table) => new Option("", table)));
  document.body.append(dialog.root);
  dialog.root.showModal();
}
