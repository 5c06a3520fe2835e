// The panel of settings. A control's name is that of its field in the request, and one that is empty is not sent.

import { byId } from "./dom.js";
import { showPanel } from "./panels.js";
import { keep, remember } from "./preferences.js";

/** @typedef {import("./preferences.js").Control} Control */

const form = byId("settings-form", HTMLFormElement);
const system = byId("system", HTMLTextAreaElement);
const theme = byId("theme", HTMLSelectElement);
const controls = /** @type {Control[]} */ ([...form.querySelectorAll("[name]")]);
const ONLY_WITH_A_TEMPLATE = ["think", "thinking_budget", "tools"];
const TOKENS_WITHOUT_A_TEMPLATE = 256; // Such a model seldom stops by itself.

/** @param {Control} control */
function valueOf(control) {
  if (!control.checkValidity()) throw new Error(control.validationMessage);
  if (control.value.trim() === "") return undefined;
  if (control.type === "number") return Number(control.value);
  if (control.name !== "stop") return JSON.parse(control.value);
  return control.value.split("\n").map((line) => line.replaceAll("\\n", "\n"));
}

/**
 * Throws if a setting is bad, and shows it.
 * @param {import("./models.js").Model} model
 * @returns {Recipe}
 */
export function recipeFor(model) {
  /** @type {Record<string, unknown>} The page draws the seed, so that a reply has one even if it never ends. */
  const options = { seed: crypto.getRandomValues(new Uint32Array(1))[0] };
  if (!model.chat) options.max_tokens = TOKENS_WITHOUT_A_TEMPLATE;
  for (const control of controls.filter(({ name }) => model.chat || !ONLY_WITH_A_TEMPLATE.includes(name))) {
    try {
      const value = valueOf(control);
      if (value !== undefined) options[control.name] = value;
    } catch (error) {
      showPanel("settings", true);
      control.closest("details")?.setAttribute("open", "");
      control.focus();
      throw new Error(
        `${control.labels?.[0].firstChild?.textContent?.trim()}: ${/** @type {Error} */ (error).message}`,
      );
    }
  }
  return { model: model.id, template: model.chat, system: system.value, options };
}

for (const control of [system, ...controls]) keep(control);
keep(theme, () => (document.documentElement.dataset.theme = theme.value));
form.addEventListener("submit", (event) => event.preventDefault());
byId("reset", HTMLElement).onclick = () => {
  for (const control of controls.filter(({ type }) => type === "number")) {
    control.value = "";
    remember(control);
  }
};
