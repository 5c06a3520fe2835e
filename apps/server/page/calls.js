// Tool calls. The page runs no tool: the user types what each call gave.

import { say } from "./actions.js";
import { element, icon, submitOnEnter } from "./dom.js";
import { reporting } from "./notice.js";
import { newMessage } from "./tree.js";

/** @type {(label: string, text: string) => HTMLElement} */
const card = (label, text) =>
  element("figure", { className: "call" }, element("figcaption", {}, icon("tool"), label), element("pre", {}, text));

/** @param {Call} call */
export const callView = (call) => card(call.name, call.arguments);

/** @param {Call} call */
export const resultView = (call) => card(`Result of ${call.name}`, call.result);

/**
 * @param {Chat} chat
 * @param {string} parent The message that made the calls.
 * @param {Call[]} calls
 * @param {() => void} [onSent]
 */
export function resultsForm(chat, parent, calls, onSent) {
  const areas = calls.map(({ result }) => element("textarea", { value: result, rows: 2, required: true }));
  areas.forEach(submitOnEnter);
  const onsubmit = reporting(() => {
    const answered = calls.map((call, i) => ({ ...call, result: areas[i].value }));
    return say(chat, newMessage({ role: "tool", parent, calls: answered }), onSent);
  });
  return element(
    "form",
    { className: "results", onsubmit },
    ...calls.map(({ name }, i) => element("label", {}, `Result of ${name}`, areas[i])),
    element("div", { className: "buttons" }, element("button", { className: "main" }, "Send")),
  );
}
