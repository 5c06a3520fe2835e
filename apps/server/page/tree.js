// A chat as a tree of messages.

/** `crypto.randomUUID` is missing where the page comes over plain HTTP from another machine. */
export const newId = () => [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("-");

/** @returns {Chat} */
export const newChat = () => ({ id: newId(), title: "", updated: 0, chosen: "", messages: new Map(), loaded: true });

/**
 * A message that is not yet in any chat.
 * @param {Pick<Message, "role" | "parent"> & Partial<Message>} fields
 * @returns {Message}
 */
export const newMessage = (fields) => ({
  content: "",
  thinking: "",
  files: [],
  calls: [],
  ...fields,
  id: newId(),
  order: 0,
});

/**
 * Adds a message, and makes its branch the one that shows.
 * @param {Chat} chat
 * @param {Message} message
 */
export function add(chat, message) {
  chat.updated = Date.now();
  message.order = [...chat.messages.values()].reduce((least, { order }) => Math.max(least, order + 1), chat.updated);
  chat.messages.set(message.id, message);
  chat.chosen = message.id;
}

/**
 * The oldest comes first.
 * @param {Chat} chat
 * @param {string} id
 */
export const childrenOf = (chat, id) =>
  [...chat.messages.values()].filter(({ parent }) => parent === id).sort((a, b) => a.order - b.order);

/**
 * The messages from the first to that one.
 * @param {Chat} chat
 * @param {string} id
 */
export function pathTo(chat, id) {
  const path = [];
  for (let message = chat.messages.get(id); message; message = chat.messages.get(message.parent)) path.push(message);
  return path.reverse();
}

/**
 * The branch that shows. After the chosen message it takes the newest turn at each fork.
 * @param {Chat} chat
 */
export function branchOf(chat) {
  const path = pathTo(chat, chat.chosen);
  for (let next; (next = childrenOf(chat, path.at(-1)?.id ?? "").at(-1)); ) path.push(next);
  return path;
}
