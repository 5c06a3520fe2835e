// The messages of the open chat.

import { byId, setChildren } from "./dom.js";
import { messageView } from "./message.js";
import { branchOf } from "./tree.js";

const list = byId("messages", HTMLElement);

/** @type {WeakMap<Message, ReturnType<messageView>>} */
let views = new WeakMap();

export const forgetViews = () => (views = new WeakMap());

/** The scroller is reversed, so that it stays at the end as text arrives, unless the reader has scrolled back. */
export const scrollToEnd = () => (byId("scroller", HTMLElement).scrollTop = 0);

/**
 * Where `change` takes the focused element away, the focus goes to its like in the message that now stands there.
 * @param {() => void} change
 */
function keepingFocus(change) {
  const focused = document.activeElement;
  const place = [...list.children].findIndex((article) => article.contains(focused));
  change();
  if (place < 0 || focused?.isConnected) return;
  const article = /** @type {HTMLElement | null} */ (list.children[place] ?? list.lastElementChild);
  const buttons = [...(article?.querySelectorAll("button") ?? [])];
  const like = buttons.find(({ ariaLabel }) => ariaLabel && ariaLabel === focused?.ariaLabel);
  (like ?? article)?.focus({ preventScroll: true });
}

/** @param {Chat} chat */
export function showThread(chat) {
  const inspecting = byId("inspect", HTMLInputElement).checked;
  const branch = branchOf(chat);
  keepingFocus(() => {
    const articles = branch.map((message) => {
      const view = views.get(message) ?? messageView(chat, message, () => showThread(chat));
      views.set(message, view);
      return view(inspecting, message === branch.at(-1));
    });
    setChildren(list, articles);
  });
  byId("welcome", HTMLElement).hidden = branch.length > 0;
}
