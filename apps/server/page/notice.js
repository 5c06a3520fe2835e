// The line that tells of an error.

import { byId } from "./dom.js";

const box = byId("error", HTMLElement);

/** @param {unknown} error */
export function showError(error) {
  const text = error instanceof Error ? error.message : String(error);
  byId("error-text", HTMLElement).textContent = text.charAt(0).toUpperCase() + text.slice(1);
  box.hidden = false;
}

/**
 * A handler for the user's wish, which shows what `action` throws.
 * @param {() => unknown} action
 */
export const reporting = (action) => async (/** @type {Event=} */ event) => {
  event?.preventDefault();
  box.hidden = true;
  try {
    await action();
  } catch (error) {
    showError(error);
  }
};

byId("dismiss", HTMLElement).onclick = () => (box.hidden = true);
