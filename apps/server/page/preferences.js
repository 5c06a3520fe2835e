// Controls whose values survive a reload. Each has a key of its own, so two tabs never undo each other's changes.

import { showError } from "./notice.js";
import { lasting } from "./storage.js";

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

const keyOf = (/** @type {Control} */ control) => `dunnock.${control.id}`;

/** @type {(control: Control) => control is HTMLInputElement} */
const isSwitch = (control) => control.type === "checkbox";

/** @param {Control} control */
export const recall = (control) => lasting.getItem(keyOf(control));

/** @param {Control} control */
export function remember(control) {
  try {
    lasting.setItem(keyOf(control), isSwitch(control) ? String(control.checked) : control.value);
  } catch {
    showError("the browser has no room to keep this setting. It holds until you close the page");
  }
}

/**
 * Restores a control now and whenever another tab changes it, and remembers each change.
 * @param {Control} control
 * @param {() => void} [onChange]
 */
export function keep(control, onChange = () => {}) {
  const restore = () => {
    const value = recall(control);
    if (value === null) return;
    Object.assign(control, isSwitch(control) ? { checked: value === "true" } : { value });
    onChange();
  };
  restore();
  addEventListener("storage", ({ key }) => key === keyOf(control) && restore());
  control.addEventListener("input", () => {
    remember(control);
    onChange();
  });
}
