// Buttons that copy text.

import { icon, iconButton } from "./dom.js";
import { reporting } from "./notice.js";

/** @param {string} text */
async function copy(text) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // A phone that reaches the server over plain HTTP has only the older call.
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) throw new Error("the browser refused to copy");
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const onclick = reporting(async () => {
    await copy(text());
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  const button = iconButton("copy", label, onclick);
  return button;
}
