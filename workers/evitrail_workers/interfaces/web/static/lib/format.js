// Numbers, times and names as text.

export const spaced = (name) => name.replaceAll("_", " ");
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clock = (ms) => new Date(ms).toLocaleTimeString([], { hourCycle: "h23" });

export function moment(ms) {
  const date = new Date(ms);
  if (date.toDateString() === new Date().toDateString()) return clock(ms);
  return `${date.toLocaleDateString([], { month: "short", day: "numeric" })}, ${clock(ms)}`;
}

export function duration(ms) {
  if (ms == null) return "–";
  if (ms >= 1000) return `${(ms / 1000).toFixed(2)} s`;
  return `${ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0)} ms`;
}

export function head(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}

// Ids differ at their ends, so those are kept.
export function tail(text, length) {
  const letters = [...text];
  return letters.length > length ? `…${letters.slice(1 - length).join("")}` : text;
}
