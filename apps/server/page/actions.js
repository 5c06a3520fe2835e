// What the user can do to a chat.

import { generate } from "./generate.js";
import { requireModel, requireServed } from "./models.js";
import { recipeFor } from "./settings.js";
import * as store from "./store.js";
import { add, newMessage, pathTo } from "./tree.js";

/** @typedef {Message & {reply: Reply}} Generated */

const SAVE_EVERY_MS = 400;
const TITLE_LENGTH = 60;

/** @type {Map<Chat, {message: Message, stop: () => Promise<unknown>}>} A chat has one at a time, shown or not. */
export const running = new Map();

/** @type {WeakMap<Message, string>} What repeating a reply has shown. */
export const verdicts = new WeakMap();

/**
 * Runs `work` in place of whatever the chat is running. An error that comes of stopping is dropped.
 * @param {Chat} chat
 * @param {Message} message
 * @param {(signal: AbortSignal) => Promise<void>} work
 */
async function run(chat, message, work) {
  while (running.has(chat)) await running.get(chat)?.stop();
  const controller = new AbortController();
  const done = work(controller.signal)
    .catch((error) => controller.signal.aborted || Promise.reject(error))
    .finally(() => {
      running.delete(chat);
      store.announce();
    });
  const stop = () => {
    controller.abort();
    return done.catch(() => {});
  };
  running.set(chat, { message, stop });
  store.announce();
  await done;
}

/** @type {(parent: string, recipe: Recipe, tokens: Token[]) => Generated} */
const newReply = (parent, recipe, tokens) => ({
  ...newMessage({ role: "assistant", parent }),
  reply: { recipe, tokens, given: tokens.length, finish: "", cached: 0, speed: 0 },
});

/**
 * Adds a reply and saves it as it grows. One that the server never begins is taken out again.
 * @param {Chat} chat
 * @param {Generated} message
 */
const write = (chat, message) =>
  run(chat, message, async (signal) => {
    const { chosen } = chat;
    let begun = false;
    let timer = 0;
    const save = () => {
      clearTimeout(timer);
      timer = 0;
      return begun && store.save(chat, [message]);
    };
    add(chat, message);
    // This is the last event that a page can count on before it is closed.
    document.addEventListener("visibilitychange", save);
    try {
      for await (const _ of generate(pathTo(chat, message.parent), message, signal)) {
        timer ||= setTimeout(save, begun ? SAVE_EVERY_MS : 0);
        begun = true;
        store.announce();
      }
    } finally {
      document.removeEventListener("visibilitychange", save);
      if (signal.aborted) message.reply.finish ||= "stopped";
      if (!begun) chat.messages.delete(message.id);
      if (!begun && chat.chosen === message.id) chat.chosen = chosen;
      await save();
    }
  });

/**
 * Adds a message of the user's making, and has the model answer unless it is the assistant's.
 * @param {Chat} chat
 * @param {Message} message
 * @param {() => void} [onAdded] Not called if a setting is bad or there is no model.
 */
export async function say(chat, message, onAdded) {
  const recipe = message.role === "assistant" ? undefined : recipeFor(await requireModel());
  const words = (message.content.trim() || message.files[0]?.name || "").replace(/\s+/g, " ");
  chat.title ||= [...words.slice(0, 2 * TITLE_LENGTH)].slice(0, TITLE_LENGTH).join("");
  add(chat, message);
  const saved = store.save(chat, [message]);
  onAdded?.();
  // Without this, a browser that is short of space may drop all that a site has stored.
  if (isSecureContext) navigator.storage.persist();
  await Promise.all([saved, recipe && write(chat, newReply(message.id, recipe, []))]);
}

/**
 * Another reply to a message, under today's settings.
 * @param {Chat} chat
 * @param {string} parent
 */
export const answer = async (chat, parent) => write(chat, newReply(parent, recipeFor(await requireModel()), []));

/**
 * A new branch that starts with these tokens, under the settings and the seed of the reply that they come from.
 * @param {Chat} chat
 * @param {Generated} source
 * @param {Token[]} tokens
 */
export async function goOn(chat, { parent, reply }, tokens) {
  await requireServed(reply.recipe.model);
  await write(chat, newReply(parent, reply.recipe, tokens));
}

/**
 * Computes a reply again without the cache, and compares each token and its log-probability. One that differs is kept.
 * @param {Chat} chat
 * @param {Generated} original
 */
export async function repeat(chat, original) {
  const { recipe, tokens, given, finish } = original.reply;
  await requireServed(recipe.model);
  const again = newReply(original.parent, recipe, tokens.slice(0, given));
  const limit = ["", "stopped"].includes(finish) && { max_tokens: tokens.length - given };
  verdicts.delete(original);
  await run(chat, original, async (signal) => {
    for await (const _ of generate(pathTo(chat, again.parent), again, signal, { cache_prompt: false, ...limit }));
    const bits = (/** @type {Token[]} */ list) => JSON.stringify(list.map(({ id, logprob }) => [id, logprob]));
    if (bits(again.reply.tokens) === bits(tokens)) {
      verdicts.set(original, "Same to the bit");
    } else {
      verdicts.set(again, "Differs from the original");
      add(chat, again);
      await store.save(chat, [again]);
    }
  });
}

/**
 * @param {Chat} chat
 * @param {Message} message
 */
export function showBranch(chat, message) {
  chat.chosen = message.id;
  store.announce();
  return store.save(chat);
}

/** @param {Chat} chat */
export async function removeChat(chat) {
  await running.get(chat)?.stop();
  await store.remove(chat);
}
