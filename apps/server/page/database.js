// Chats in IndexedDB. Each message is a record of its own, which only the tab that made it changes. So two tabs can
// add to one chat at once, and neither overwrites the other.

/** @typedef {Omit<Chat, "messages" | "loaded">} Heading */

/** @type {Promise<IDBDatabase> | undefined} */
let connection;

function connect() {
  const request = indexedDB.open("dunnock", 1);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("chats", { keyPath: "id" });
    request.result.createObjectStore("messages");
  };
  return new Promise((resolve, reject) => {
    const forget = () => (connection = undefined);
    request.onsuccess = () => {
      request.result.onclose = forget;
      request.result.onversionchange = () => {
        request.result.close();
        forget();
      };
      resolve(request.result);
    };
    request.onerror = () => {
      forget();
      reject(request.error);
    };
  });
}

/**
 * Runs one transaction, which takes effect whole or not at all.
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(chats: IDBObjectStore, messages: IDBObjectStore) => IDBRequest<T>} work
 * @returns {Promise<T>}
 */
async function transact(mode, work) {
  const transaction = (await (connection ??= connect())).transaction(["chats", "messages"], mode);
  const request = work(transaction.objectStore("chats"), transaction.objectStore("messages"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** A message's key is its chat's id and its own. An array sorts after every string. */
const keysOf = (/** @type {Chat} */ chat) => IDBKeyRange.bound([chat.id], [chat.id, []]);

/** @type {(chat: Chat) => Heading} */
export const headingOf = ({ id, title, updated, chosen }) => ({ id, title, updated, chosen });

/** @type {() => Promise<Heading[]>} */
export const readHeadings = () => transact("readonly", (chats) => chats.getAll());

/** @type {(chat: Chat) => Promise<Message[]>} */
export const readMessages = (chat) => transact("readonly", (_, messages) => messages.getAll(keysOf(chat)));

/**
 * @param {Chat} chat
 * @param {Message[]} changed
 */
export const write = (chat, changed) =>
  transact("readwrite", (chats, messages) => {
    const put = (/** @type {Message} */ message) => messages.put(message, [chat.id, message.id]);
    // A chat that another tab has deleted meanwhile comes back whole.
    const known = chats.count(chat.id);
    known.onsuccess = () => known.result === 0 && chat.messages.forEach(put);
    changed.forEach(put);
    return chats.put(headingOf(chat));
  });

/** @param {Chat} chat */
export const erase = (chat) =>
  transact("readwrite", (chats, messages) => {
    messages.delete(keysOf(chat));
    return chats.delete(chat.id);
  });
