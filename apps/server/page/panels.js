// The list of chats and the settings. They stand beside the chat where there is room, and otherwise in its place.

import { byId } from "./dom.js";

/** @typedef {"chats" | "settings"} Panel */

/** @type {Panel[]} */
const PANELS = ["chats", "settings"];
const narrow = matchMedia("(max-width: 899px)"); // As in page.css.

const isOpen = (/** @type {Panel} */ name) => !byId(name, HTMLElement).hidden;
const opener = (/** @type {Panel} */ name) => byId(`open-${name}`, HTMLElement);

/**
 * @param {Panel} name
 * @param {boolean} open
 */
export function showPanel(name, open) {
  byId(name, HTMLElement).hidden = !open;
  opener(name).ariaExpanded = String(open);
}

export function uncoverChat() {
  if (narrow.matches) for (const name of PANELS) showPanel(name, false);
}

for (const name of PANELS) {
  const closer = byId(`close-${name}`, HTMLElement);
  const close = () => {
    showPanel(name, false);
    opener(name).focus();
  };
  closer.onclick = close;
  opener(name).onclick = () => {
    showPanel(name, !isOpen(name));
    if (isOpen(name)) closer.focus();
  };
  byId(name, HTMLElement).onkeydown = (event) => {
    if (event.key !== "Escape") return;
    event.stopPropagation();
    close();
  };
}

narrow.onchange = () => (narrow.matches ? uncoverChat() : showPanel("chats", true));
showPanel("chats", !narrow.matches);
