// A place that shows one answer of the server: its progress, its failure, or the answer itself.
// A newer call abandons an older one, and an old answer is never left beside a new question.

import { html, show } from "../lib/dom.js";
import { button, muted, notice, withCode } from "../lib/widgets.js";

const LONG_SECONDS = 4;

export class Panel {
  #status = html("div", { class: "status", role: "status" });
  #content = html("div", { class: "content" });
  element = html("div", { class: "panel", tabindex: -1 }, this.#status, this.#content);
  #doing;
  #patience;
  #loaded = null;
  #running = null;

  // `doing` is shown during a call, and `patience` too once it has taken long.
  constructor(doing, patience = "The server has not answered yet.") {
    this.#doing = doing;
    this.#patience = patience;
  }

  // Shows `draw(await get(signal))`, unless what `key` stands for is already on show.
  load(key, get, draw) {
    if (JSON.stringify(key) === JSON.stringify(this.#loaded?.key)) return;
    this.#loaded = { key, get, draw };
    this.reload();
  }

  async reload() {
    const { get, draw } = this.#loaded;
    const signal = this.#begin();
    try {
      const answer = await get(signal);
      if (!signal.aborted) this.#end(null, draw(answer));
    } catch (error) {
      if (!signal.aborted) this.#end(troubleNotice(error, () => this.reload()));
    }
  }

  clear() {
    this.#loaded = null;
    this.#end();
  }

  #begin() {
    this.#running?.abort();
    this.#running = new AbortController();
    // What had the focus is about to go.
    if (this.element.contains(document.activeElement)) this.element.focus({ preventScroll: true });
    this.#content.inert = true;
    show(this.#status, progress(this.#doing, this.#patience, this.#running.signal));
    return this.#running.signal;
  }

  #end(status, content) {
    this.#running?.abort();
    this.#content.inert = false;
    show(this.#status, status);
    show(this.#content, content);
  }
}

function progress(doing, patience, signal) {
  const started = Date.now();
  const seconds = html("span", { "aria-hidden": "true" });
  const hint = muted();
  const timer = setInterval(() => {
    const passed = Math.round((Date.now() - started) / 1000);
    show(seconds, `${passed} s`);
    if (passed >= LONG_SECONDS && !hint.firstChild) show(hint, patience);
  }, 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  return html("div", { class: "progress" }, html("i", { class: "spinner" }), doing, seconds, hint);
}

// Asking again can't mend a request that is itself wrong.
export function troubleNotice({ message, status }, retry) {
  const mayPass = status === 0 || status === 408 || status === 429 || status >= 500;
  return notice("bad", html("p", {}, withCode(message)), mayPass && button("Try again", retry));
}
