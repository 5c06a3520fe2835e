// The box in which the next message is written.

import { running, say } from "./actions.js";
import { readAttachment, showRemovable } from "./attachments.js";
import { byId, submitOnEnter } from "./dom.js";
import { chosenModel, requireModel } from "./models.js";
import { reporting } from "./notice.js";
import { forThisTab } from "./storage.js";
import { scrollToEnd } from "./thread.js";
import { branchOf, newMessage } from "./tree.js";

const area = byId("message", HTMLTextAreaElement);
const picker = byId("picker", HTMLInputElement);
const list = byId("files", HTMLElement);
const send = byId("send", HTMLButtonElement);
const stop = byId("stop", HTMLButtonElement);
const DRAFT = "dunnock.draft";

/** @type {Attachment[]} */
const files = [];

/** @type {Promise<unknown>} A message waits for the files that are still being read. */
let reading = Promise.resolve();

/** @param {File[]} chosen */
async function attach(chosen) {
  const model = await requireModel();
  const refusals = [];
  for (const file of chosen) {
    try {
      files.push(await readAttachment(file, model));
    } catch (error) {
      refusals.push(/** @type {Error} */ (error).message);
    }
  }
  showRemovable(list, files);
  if (refusals.length > 0) throw new Error(refusals.join("; "));
}

/**
 * @param {FileList | null | undefined} offered
 * @param {Event} event
 */
function take(offered, event) {
  const chosen = [...(offered ?? [])];
  if (chosen.length > 0) reading = Promise.all([reading, reporting(() => attach(chosen))(event)]);
}

/** @param {Chat} chat */
async function submit(chat) {
  await Promise.all([reading, requireModel()]);
  if (running.has(chat) || (area.value.trim() === "" && files.length === 0)) return;
  const parent = branchOf(chat).at(-1)?.id ?? "";
  await say(chat, newMessage({ role: "user", parent, content: area.value, files: [...files] }), () => {
    area.value = "";
    files.length = 0;
    showRemovable(list, files);
    forThisTab.removeItem(DRAFT);
    if (location.hash !== `#${chat.id}`) location.replace(`#${chat.id}`);
    scrollToEnd();
  });
}

/** @param {Chat} chat */
export function showComposer(chat) {
  const hadFocus = [send, stop].some((button) => button === document.activeElement);
  send.hidden = running.has(chat);
  stop.hidden = !send.hidden;
  if (hadFocus) (send.hidden ? stop : send).focus();
  stop.onclick = () => running.get(chat)?.stop();
  byId("composer", HTMLFormElement).onsubmit = reporting(() => submit(chat));
  const continues = chosenModel()?.chat === false;
  area.placeholder = continues ? "This model has no chat template. Write text for it to continue" : "Write a message";
}

submitOnEnter(area);
area.value = forThisTab.getItem(DRAFT) ?? "";
area.oninput = () => forThisTab.setItem(DRAFT, area.value);
byId("attach", HTMLElement).onclick = () => picker.click();
picker.addEventListener("change", (event) => {
  take(picker.files, event);
  picker.value = "";
});
area.addEventListener("paste", (event) => {
  // Office programs put a picture of the selection beside its text.
  if (!event.clipboardData?.getData("text/plain")) take(event.clipboardData?.files, event);
});
addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => take(event.dataTransfer?.files, event));
