// What stands under a message: its branches, its buttons and the facts of a reply.

import { answer, goOn, repeat, running, showBranch, verdicts } from "./actions.js";
import { copyButton } from "./clipboard.js";
import { element, iconButton, setChildren, textButton } from "./dom.js";
import { reporting } from "./notice.js";
import { childrenOf } from "./tree.js";

/** @typedef {import("./actions.js").Generated} Generated */

/** By `Reply.finish`, for those that can be continued. */
const ENDINGS = new Map([
  ["", "Unfinished"],
  ["stopped", "Stopped"],
  ["length", "Reached the limit"],
]);

/**
 * @param {Reply} reply
 * @param {boolean} inspecting
 */
function factsOf({ recipe, tokens, speed, cached }, inspecting) {
  const counts = [
    `${tokens.length} ${tokens.length === 1 ? "token" : "tokens"}`,
    speed > 0 && `${speed.toFixed(speed < 10 ? 1 : 0)} tokens/s`,
    inspecting && cached > 0 && `${cached} from the cache`,
  ];
  const unbroken = counts.flatMap((count) => (count ? count.replaceAll(" ", "\xa0") : []));
  return [inspecting ? `seed ${recipe.options.seed}` : recipe.model, ...unbroken].join(" · ");
}

/**
 * @param {Chat} chat
 * @param {Message} message
 * @param {() => void} onEdit
 */
export function messageFooter(chat, message, onEdit) {
  const generated = /** @type {Generated} */ (message);
  const siblings = () => childrenOf(chat, message.parent);
  const step = (/** @type {number} */ by) => () =>
    showBranch(chat, siblings().at((siblings().indexOf(message) + by) % siblings().length) ?? message);
  const place = element("span");
  const branches = element("span", { className: "branches" });
  branches.append(
    iconButton("back", "Previous branch", step(-1)),
    place,
    iconButton("forward", "Next branch", step(1)),
  );
  const copy = copyButton("Copy", () => message.content);
  const edit = iconButton("edit", "Edit", onEdit);
  const regenerate = iconButton(
    "again",
    "Regenerate",
    reporting(() => answer(chat, message.parent)),
  );
  const retry = textButton(
    "Get a reply",
    reporting(() => answer(chat, message.id)),
  );
  const more = textButton(
    "Continue",
    reporting(() => goOn(chat, generated, [...generated.reply.tokens])),
  );
  const check = textButton(
    "Repeat",
    reporting(() => repeat(chat, generated)),
  );
  check.title = "Compute this reply again without the cache, and compare every token and probability";
  const ending = element("span", { className: "ending" });
  const verdict = element("output", { className: "verdict" });
  const facts = element("span", { className: "facts" });
  const footer = element("footer");

  /** @type {(inspecting: boolean, isLast: boolean) => void} */
  const update = (inspecting, isLast) => {
    const { reply, role } = message;
    const busy = running.get(chat)?.message === message;
    const all = siblings();
    place.textContent = `${all.indexOf(message) + 1}/${all.length}`;
    ending.textContent = (reply && !busy && ENDINGS.get(reply.finish)) || "";
    const said = busy && reply?.finish && inspecting ? "Working…" : (verdicts.get(message) ?? "");
    if (verdict.textContent !== said) verdict.textContent = said;
    facts.textContent = reply ? factsOf(reply, inspecting) : "";
    facts.title = reply ? JSON.stringify({ model: reply.recipe.model, ...reply.recipe.options }, null, 1) : "";
    const parts = [
      all.length > 1 && branches,
      message.content && copy,
      !busy && edit,
      role === "assistant" && message.parent && !busy && regenerate,
      role !== "assistant" && isLast && retry,
      ending.textContent && ending,
      ending.textContent && more,
      inspecting && reply && (!busy || reply.finish) && check,
      inspecting && verdict,
      reply && facts,
    ];
    setChildren(footer, /** @type {Node[]} */ (parts.filter(Boolean)));
  };
  return { element: footer, update };
}
