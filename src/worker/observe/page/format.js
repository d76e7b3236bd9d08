// Numbers as people read them. What is not known is a dash.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const orDash = (format) => (value) => (value == null ? "–" : format(value));

export const count = orDash(whole.format);
export const compact = orDash(short.format);
export const rate = orDash((value) => (value < 10 ? String(+value.toFixed(1)) : count(value)));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** A table's name keeps its case, also at the start. */
export const sentence = (text, table) => `${table && text.startsWith(table) ? text : capitalize(text)}${text.endsWith(".") ? "" : "."}`;
export const clock = (millis) => new Date(millis).toLocaleTimeString("en-GB");

export const bytes = orDash((value) => {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  const scaled = value / 1024 ** power;
  return `${+scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

export const duration = orDash((millis) => {
  const seconds = Math.floor(millis / 1000);
  const two = (large, unit, small, subunit) => `${large} ${unit}` + (small ? ` ${small} ${subunit}` : "");
  if (millis < 1000) return `${Math.max(0, Math.round(millis))} ms`;
  if (seconds < 10) return `${+(millis / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return two(Math.floor(seconds / 60), "min", seconds % 60, "s");
  if (seconds < 86400) return two(Math.floor(seconds / 3600), "h", Math.floor(seconds / 60) % 60, "min");
  return two(Math.floor(seconds / 86400), "d", Math.floor(seconds / 3600) % 24, "h");
});

export const age = (millis) => (millis < 1000 ? "a moment" : duration(millis - (millis % 1000)));

/** For a forecast, whose small change would only flicker. */
export function roughly(millis) {
  const step = millis < 60_000 ? 5_000 : 60_000;
  return duration(Math.ceil(millis / step) * step);
}
