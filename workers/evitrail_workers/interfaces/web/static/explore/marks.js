// Two things to say of a passage. Feedback changes ranking; a label is what `eval` scores against.
// A button changes only once the server has answered, and the answer shows beside it, in `said`.

import { call, inCollection } from "../app/api.js";
import { html, show } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { button, code } from "../lib/widgets.js";

const notStored = (message) => html("span", { class: "failure" }, `Not stored. ${message}`);

export function feedbackButtons({ citation }, { id }, said) {
  async function send(useful) {
    show(said, "Sending…");
    try {
      await call(inCollection("feedback"), { body: { request: id, citation, useful } });
      helped.ariaPressed = useful;
      didNot.ariaPressed = !useful;
      show(
        said,
        useful ? "Stored. It lifts this for similar questions." : "Stored as not helpful.",
      );
    } catch (error) {
      show(said, notStored(error.body.receipts?.[0].error ?? error.message));
    }
  }
  const helped = button("Helpful", () => send(true), { "aria-pressed": "false" });
  const didNot = button("Not helpful", () => send(false), { "aria-pressed": "false" });
  return [helped, didNot];
}

// The buttons of one question's label. They start as the labels file has it.
export function labelsOf(query) {
  const buttons = new Map();

  async function send(fields) {
    const marked = await call(inCollection("labels"), { body: { query, ...fields } });
    for (const [each, { id }] of buttons) each.ariaPressed = marked.expect.includes(id);
    return marked;
  }

  async function toggle(id, correct, said) {
    await read;
    show(said, "Sending…");
    try {
      const { labels, command } = await send({ doc_id: id, correct });
      const now = `${correct ? "Marked" : "Unmarked"}. ${plural(labels, "labelled question")}`;
      show(said, now, labels > 0 && [", for ", code(command)]);
    } catch (error) {
      show(said, notStored(error.message));
    }
  }

  const read = send({}).catch((error) => {
    const [first] = buttons.values();
    show(first.said, html("span", { class: "failure" }, `Marks can’t be shown. ${error.message}`));
  });

  return {
    button(id, said) {
      const title = "Label its document as a right answer to this question, for eval";
      const click = () => toggle(id, mark.ariaPressed !== "true", said);
      const mark = button("✓ Correct", click, { class: "mark", "aria-pressed": "false", title });
      buttons.set(mark, { id, said });
      return mark;
    },
  };
}
