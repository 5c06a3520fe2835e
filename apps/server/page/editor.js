// Editing a message, which makes a new branch beside it.

import { say } from "./actions.js";
import { showRemovable } from "./attachments.js";
import { resultsForm } from "./calls.js";
import { element, submitOnEnter, textButton } from "./dom.js";
import { reporting } from "./notice.js";
import { newMessage } from "./tree.js";

/** @typedef {(chat: Chat, message: Message, close: () => void) => HTMLFormElement} Maker */

/** @type {Maker} */
function textForm(chat, { role, parent, content, thinking, calls, files: original }, close) {
  const files = [...original];
  const area = element("textarea", { value: content, rows: 3, ariaLabel: "Edited message" });
  const list = element("div", { className: "files" });
  const onsubmit = reporting(
    () =>
      (area.value.trim() || files.length > 0) &&
      say(chat, newMessage({ role, parent, content: area.value, thinking, calls, files }), close),
  );
  showRemovable(list, files);
  submitOnEnter(area);
  const submit = element("button", { className: "main" }, role === "user" ? "Send" : "Save");
  return element("form", { onsubmit }, list, area, element("div", { className: "buttons" }, submit));
}

/** @type {Maker} */
export function editor(chat, message, close) {
  const form =
    message.role === "tool" ? resultsForm(chat, message.parent, message.calls, close) : textForm(chat, message, close);
  form.className = "editor";
  form.querySelector(".buttons")?.prepend(textButton("Cancel", close));
  form.onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    close();
  };
  return form;
}
