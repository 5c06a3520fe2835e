// The list of chats, with export, import and delete, and the warning about any that are not saved.

import { removeChat } from "./actions.js";
import { byId, element, iconButton, setChildren } from "./dom.js";
import { reporting } from "./notice.js";
import * as store from "./store.js";
import { exportChats, importChats } from "./transfer.js";

const search = byId("search", HTMLInputElement);
const picker = byId("import-picker", HTMLInputElement);

/** @type {WeakMap<Chat, HTMLElement>} */
const rows = new WeakMap();

const titleOf = (/** @type {Chat} */ chat) => chat.title || "Untitled";

/** @param {Chat} chat */
function newRow(chat) {
  const remove = async () => {
    if (!confirm(`Delete "${titleOf(chat)}" with all its branches?`)) return;
    await removeChat(chat);
    byId("new-chat", HTMLElement).focus();
  };
  return element(
    "li",
    {},
    element("a", { href: `#${chat.id}`, dir: "auto" }),
    iconButton(
      "download",
      "Export",
      reporting(() => exportChats([chat], chat.title)),
    ),
    iconButton("delete", "Delete", reporting(remove)),
  );
}

function showUnsaved() {
  byId("unsaved", HTMLElement).hidden = store.unsaved.size === 0;
  const [first] = store.unsaved.values();
  const isFull = first?.error instanceof DOMException && first.error.name === "QuotaExceededError";
  byId("unsaved-cause", HTMLElement).textContent = isFull
    ? "The browser's storage is full. Delete a chat to make room."
    : `The browser's storage failed (${first?.error}).`;
}

export function showChatList() {
  const wanted = search.value.trim().toLowerCase();
  const chats = [...store.chats.values()].filter(({ title }) => title.toLowerCase().includes(wanted));
  const shown = chats
    .sort((a, b) => b.updated - a.updated)
    .map((chat) => {
      const row = rows.get(chat) ?? newRow(chat);
      const link = /** @type {HTMLAnchorElement} */ (row.firstChild);
      rows.set(chat, row);
      if (link.title !== titleOf(chat)) link.title = link.textContent = titleOf(chat);
      link.setAttribute("aria-current", String(location.hash === `#${chat.id}`));
      return row;
    });
  setChildren(byId("chat-list", HTMLElement), shown);
  showUnsaved();
}

search.oninput = showChatList;
byId("export-all", HTMLElement).onclick = reporting(() => exportChats([...store.chats.values()], "dunnock chats"));
byId("export-unsaved", HTMLElement).onclick = reporting(() => exportChats([...store.unsaved.keys()], "unsaved chats"));
byId("save-again", HTMLElement).onclick = store.saveAgain;
byId("import", HTMLElement).onclick = () => picker.click();
picker.onchange = reporting(async () => {
  const [file] = picker.files ?? [];
  picker.value = "";
  const [first] = file ? await importChats(file) : [];
  if (first) location.hash = first.id;
});
