// Starts the page, and shows what the address names: `#ID` for a chat, `#rank`, or nothing for a new chat.

import { running } from "./actions.js";
import { useKey } from "./api.js";
import { showChatList } from "./chat_list.js";
import { showComposer } from "./composer.js";
import { byId } from "./dom.js";
import { loadModels, modelChoice } from "./models.js";
import { reporting, showError } from "./notice.js";
import { uncoverChat } from "./panels.js";
import { keep } from "./preferences.js";
import "./rank.js";
import * as store from "./store.js";
import { forgetViews, scrollToEnd, showThread } from "./thread.js";
import { newChat } from "./tree.js";

const title = byId("title", HTMLInputElement);

let chat = newChat();
let drawIsDue = false;

function draw() {
  drawIsDue = false;
  const wasDeleted = chat.messages.size > 0 && !store.chats.has(chat.id) && !running.has(chat);
  if (wasDeleted) {
    if (location.hash === `#${chat.id}`) history.replaceState(null, "", "#");
    chat = newChat();
  }
  const ranking = location.hash === "#rank";
  byId("chat", HTMLElement).hidden = ranking;
  byId("rank", HTMLElement).hidden = !ranking;
  title.disabled = ranking || !store.chats.has(chat.id);
  if (document.activeElement !== title) title.value = title.disabled ? "" : chat.title;
  showThread(chat);
  showComposer(chat);
  showChatList();
}

function drawSoon() {
  if (!drawIsDue) requestAnimationFrame(draw);
  drawIsDue = true;
}

async function openAddress() {
  const { hash } = location;
  const named = store.chats.get(hash.slice(1)) ?? newChat();
  await store.load(named);
  if (location.hash !== hash) return;
  chat = named;
  draw();
  scrollToEnd();
}

for (const source of [store.changes, modelChoice]) source.addEventListener("change", drawSoon);
keep(byId("inspect", HTMLInputElement), drawSoon);
addEventListener("hashchange", reporting(openAddress));
addEventListener("keydown", ({ key }) => key === "Escape" && running.get(chat)?.stop());

byId("chats", HTMLElement).onclick = ({ target }) => {
  if (!(/** @type {Element} */ (target).closest("a"))) return;
  uncoverChat();
  // On a phone, the focus would bring up the keyboard over the chat.
  if (matchMedia("(hover: hover)").matches) byId("message", HTMLElement).focus();
};
title.onchange = () => {
  chat.title = title.value.trim() || chat.title;
  store.save(chat);
};
byId("key-form", HTMLFormElement).onsubmit = reporting(async () => {
  useKey(byId("key", HTMLInputElement).value.trim());
  await loadModels();
  forgetViews();
  draw();
});

draw();
store.loadList().then(openAddress).catch(showError);
loadModels().catch(showError);
