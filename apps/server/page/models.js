// The choice of model.

import { call } from "./api.js";
import { byId, element } from "./dom.js";
import { recall, remember } from "./preferences.js";

/** @typedef {{id: string, chat: boolean, images: boolean, audio: boolean}} Model */

export const modelChoice = byId("model", HTMLSelectElement);

/** @type {Model[]} */
let models = [];

/** @param {string} id A phone has room for little more than the owner's name, so that is left out where it can be. */
function labelOf(id) {
  const short = (/** @type {string} */ name) => name.replace(/^[\w.-]+\/(?=.)/, "");
  return models.some((other) => other.id !== id && short(other.id) === short(id)) ? id : short(id);
}

/** Asks the server what it has now, and sends "change" from `modelChoice`. */
export async function loadModels() {
  const wanted = modelChoice.value || recall(modelChoice);
  models = (await (await call("v1/models")).json()).data;
  modelChoice.replaceChildren(...models.map(({ id }) => element("option", { value: id }, labelOf(id))));
  modelChoice.value = (models.find(({ id }) => id === wanted) ?? models.find(({ chat }) => chat) ?? models[0]).id;
  modelChoice.dispatchEvent(new Event("change"));
}

/** @returns {Model | undefined} */
export const chosenModel = () => models[modelChoice.selectedIndex];

/** The server may not have answered when the page was opened. */
export async function requireModel() {
  if (!chosenModel()) await loadModels();
  return /** @type {Model} */ (chosenModel());
}

/**
 * A reply's tokens mean something else to another model, and a server of one model answers to any name.
 * @param {string} id
 */
export async function requireServed(id) {
  await loadModels();
  if (!models.some((model) => model.id === id)) throw new Error(`this reply is by ${id}, which the server now lacks`);
}

modelChoice.oninput = () => remember(modelChoice);
