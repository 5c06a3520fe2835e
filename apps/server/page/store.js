// The chats in memory, kept in step with the database and with other tabs.

import * as database from "./database.js";

/** @type {Map<string, Chat>} */
export const chats = new Map();

/** @type {Map<Chat, {messages: Set<Message>, error: unknown}>} What the database has refused. Each save tries again. */
export const unsaved = new Map();

/** Sends "change" whenever a chat, a reply in progress or `unsaved` may have changed. */
export const changes = new EventTarget();
export const announce = () => changes.dispatchEvent(new Event("change"));

const otherTabs = new BroadcastChannel("dunnock");

/** @param {database.Heading} heading */
function adopt(heading) {
  const chat = chats.get(heading.id) ?? { ...heading, messages: new Map(), loaded: false };
  chats.set(chat.id, chat);
  return chat;
}

export async function loadList() {
  (await database.readHeadings()).forEach(adopt);
  announce();
}

/** @param {Chat} chat */
export async function load(chat) {
  if (chat.loaded) return;
  for (const message of await database.readMessages(chat)) {
    if (!chat.messages.has(message.id)) chat.messages.set(message.id, message);
  }
  chat.loaded = true;
}

/**
 * Writes a chat's heading and these messages. It never throws: what fails stays in memory, and in `unsaved`.
 * @param {Chat} chat
 * @param {Message[]} changed
 */
export async function save(chat, changed = []) {
  chats.set(chat.id, chat);
  const messages = [...new Set([...(unsaved.get(chat)?.messages ?? []), ...changed])];
  try {
    await database.write(chat, messages);
    for (const message of messages) unsaved.get(chat)?.messages.delete(message);
    if (unsaved.get(chat)?.messages.size === 0) unsaved.delete(chat);
    otherTabs.postMessage({ heading: database.headingOf(chat), messages });
  } catch (error) {
    unsaved.set(chat, { messages: new Set([...(unsaved.get(chat)?.messages ?? []), ...messages]), error });
  }
  announce();
}

export async function saveAgain() {
  for (const chat of [...unsaved.keys()]) await save(chat);
}

/** @param {Chat} chat */
export async function remove(chat) {
  await database.erase(chat);
  chats.delete(chat.id);
  unsaved.delete(chat);
  otherTabs.postMessage({ removed: chat.id });
  announce();
  await saveAgain();
}

otherTabs.addEventListener("message", ({ data: { heading, messages, removed } }) => {
  if (removed) {
    const chat = chats.get(removed);
    if (chat && !unsaved.has(chat)) chats.delete(removed);
    saveAgain();
  } else {
    const chat = Object.assign(adopt(heading), { title: heading.title, updated: heading.updated });
    for (const message of messages) {
      // The same object stays, since views and a reply in progress refer to it.
      chat.messages.set(message.id, Object.assign(chat.messages.get(message.id) ?? {}, message));
    }
  }
  announce();
});

addEventListener("beforeunload", (event) => unsaved.size > 0 && event.preventDefault());
