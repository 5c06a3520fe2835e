// What the page keeps. These shapes are in users' browsers and exported files, so later versions must read them.
// This file is no module, so all the others can name its types without importing them.

/**
 * A tree of messages. An edit or another reply is a new branch, so no message is ever replaced.
 * @typedef {object} Chat
 * @property {string} id
 * @property {string} title
 * @property {number} updated
 * @property {string} chosen The id of a message on the branch that shows.
 * @property {Map<string, Message>} messages
 * @property {boolean} loaded Whether `messages` has those in storage.
 */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} parent Empty for the first of a branch from the very start.
 * @property {number} order Greater than that of every message that the chat had before.
 * @property {"user" | "assistant" | "tool"} role A tool's message holds the results of all its parent's calls.
 * @property {string} content
 * @property {string} thinking
 * @property {Attachment[]} files
 * @property {Call[]} calls
 * @property {Reply} [reply] Present if a model wrote it.
 */

/** @typedef {{name: string, kind: "image" | "audio" | "text", data: string}} Attachment Text, or a data URL. */

/** @typedef {{id: string, name: string, arguments: string, result: string}} Call */

/**
 * All that decides a reply, beside the messages before it.
 * @typedef {object} Recipe
 * @property {string} model
 * @property {boolean} template False for a model that only continues text.
 * @property {string} system
 * @property {Record<string, unknown>} options Fields of the request, with the seed.
 */

/**
 * @typedef {object} Reply
 * @property {Recipe} recipe
 * @property {Token[]} tokens
 * @property {number} given How many of the tokens came from another branch, or were picked by the user.
 * @property {string} finish The server's reason, "stopped" for the user's wish, or empty if it never ended.
 * @property {number} cached Tokens of the prompt that came from the cache.
 * @property {number} speed Tokens a second, or 0.
 */

/** @typedef {{id: number, token: string, logprob: number}} Alternative */

/** @typedef {Alternative & {top: Alternative[]}} Token */
