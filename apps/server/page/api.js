// Calls to the server.

import { byId } from "./dom.js";
import { forThisTab } from "./storage.js";

const KEY = "dunnock.key";

/** @param {string} key It lasts as long as the tab. */
export function useKey(key) {
  // No request could be made with such a key, so the server could not ask for another.
  if (/[^ -~]/.test(key)) throw new Error("the API key has a character that is not ASCII");
  forThisTab.setItem(KEY, key);
}

/**
 * A GET, or with a body a POST. Throws the server's own message.
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
export async function call(path, body, signal) {
  const key = forThisTab.getItem(KEY);
  const headers = new Headers({ "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) });
  const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal };
  const response = await fetch(path, request).catch(() => {
    throw new Error("the server does not answer. Is dunnock serve still running?");
  });
  byId("key-form", HTMLElement).hidden = response.status !== 401;
  if (response.status === 401) throw new Error(key ? "the API key is wrong" : "this server needs an API key");
  if (response.ok) return response;
  // A proxy's refusal need not be JSON.
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `the server answered with status ${response.status}`);
}

/** A fast model would otherwise keep the page too busy to paint, or to notice the stop button. */
function pacer() {
  let since = performance.now();
  return async () => {
    if (document.hidden || performance.now() - since < 30) return;
    await new Promise((resolve) => setTimeout(resolve));
    since = performance.now();
  };
}

/**
 * The events of a streamed answer.
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* stream(path, body, signal) {
  const response = await call(path, { ...body, stream: true }, signal);
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  const pause = pacer();
  for (let unread = ""; ; ) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) throw new Error("the server closed the connection");
    const whole = (unread + value).split("\n\n");
    unread = whole.pop() ?? "";
    for (const data of whole.map((line) => line.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
      await pause();
      signal.throwIfAborted();
    }
  }
}
