// Chats to and from a file.

import { element } from "./dom.js";
import * as store from "./store.js";
import { newChat } from "./tree.js";

const FORMAT = "dunnock-chats";
const VERSION = 1;

/**
 * @param {Chat[]} chats
 * @param {string} name
 */
export async function exportChats(chats, name) {
  const listed = [];
  for (const chat of chats) {
    await store.load(chat);
    const messages = [...chat.messages.values()].sort((a, b) => a.order - b.order);
    listed.push({ title: chat.title, updated: chat.updated, chosen: chat.chosen, messages });
  }
  const json = JSON.stringify({ format: FORMAT, version: VERSION, chats: listed });
  const href = URL.createObjectURL(new Blob([json], { type: "application/json" }));
  const words = name.match(/[\p{L}\p{N}]+/gu) ?? ["chat"];
  element("a", { href, download: `${words.join("-")}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @typedef {(value: any, path: string) => any} Reader Returns the known parts of a value, or throws. */

/** @type {(test: (value: any) => boolean, wanted: string) => Reader} */
const checked = (test, wanted) => (value, path) => {
  if (!test(value)) throw new Error(`${path} must be ${wanted}`);
  return value;
};
const text = checked((value) => typeof value === "string", "text");
const number = checked(Number.isFinite, "a number");
const array = checked(Array.isArray, "a list");
const object = checked((value) => value?.constructor === Object, "an object");

/** @type {(...allowed: unknown[]) => Reader} */
const oneOf = (...allowed) => checked((value) => allowed.includes(value), allowed.join(" or "));

/** @type {(read: Reader) => Reader} */
const listOf = (read) => (value, path) => [...array(value, path)].map((item, i) => read(item, `${path}[${i}]`));

/** @type {(members: Record<string, Reader>) => Reader} */
const shape = (members) => (value, path) => {
  object(value, path);
  return Object.fromEntries(Object.entries(members).map(([key, read]) => [key, read(value[key], `${path}.${key}`)]));
};

/** @type {Reader} */
function attachment(value, path) {
  const file = shape({ name: text, kind: oneOf("image", "audio", "text"), data: text })(value, path);
  if (file.kind !== "text") checked((data) => data.startsWith("data:"), "a data URL")(file.data, `${path}.data`);
  return file;
}

const alternative = { id: number, token: text, logprob: number };
const reply = shape({
  recipe: shape({ model: text, template: oneOf(true, false), system: text, options: object }),
  tokens: listOf(shape({ ...alternative, top: listOf(shape(alternative)) })),
  given: number,
  finish: text,
  cached: number,
  speed: number,
});
const message = shape({
  id: text,
  parent: text,
  order: number,
  role: oneOf("user", "assistant", "tool"),
  content: text,
  thinking: text,
  files: listOf(attachment),
  calls: listOf(shape({ id: text, name: text, arguments: text, result: text })),
  reply: (value, path) => (value === undefined ? value : reply(value, path)),
});

/** @type {Reader} It gets a new id, so that it replaces no other chat. */
function chat(value, path) {
  const read = shape({ title: text, updated: number, chosen: text, messages: listOf(message) })(value, path);
  /** @type {Map<string, Message>} */
  const messages = new Map();
  for (const next of read.messages) {
    const fits = next.id !== "" && !messages.has(next.id) && (next.parent === "" || messages.has(next.parent));
    if (!fits) throw new Error(`${path}.messages[${messages.size}] needs an id of its own, and a parent before it`);
    messages.set(next.id, next);
  }
  return { ...newChat(), ...read, messages };
}

/**
 * Adds all the chats of a file, or none.
 * @param {File} file
 */
export async function importChats(file) {
  /** @type {Chat[]} */
  let chats;
  try {
    const json = JSON.parse(await file.text());
    if (json?.format !== FORMAT) throw new Error("it is not a file that this page has exported");
    if (json.version !== VERSION) throw new Error("it comes from a later version of dunnock");
    chats = listOf(chat)(json.chats, "chats");
  } catch (error) {
    throw new Error(`cannot import ${file.name}: ${/** @type {Error} */ (error).message}`);
  }
  for (const one of chats) await store.save(one, [...one.messages.values()]);
  return chats;
}
