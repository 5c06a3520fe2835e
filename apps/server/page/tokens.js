// A reply as its tokens, coloured by probability, and the menu of a token's alternatives.

import { bar, byId, element, percent, shaded } from "./dom.js";

const menu = byId("alternatives", HTMLElement);
const GAP = 6;

/** @type {HTMLElement | undefined} The token whose alternatives show. */
let anchor;

/** @param {string} label A token's text, or `bytes:\xe8\xaa`. */
function bytesOf(label) {
  if (!/^bytes:(\\x..)+$/.test(label)) return new TextEncoder().encode(label);
  return Uint8Array.from(label.split("\\x").slice(1), (digits) => parseInt(digits, 16));
}

/** @param {string} text */
const visible = (text) => text.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "⇥");

/**
 * The index that a key moves to, if it is one of `back`, `forward`, Home and End.
 * @type {(key: string, index: number, count: number, back: string, forward: string) => number | undefined}
 */
function moved(key, index, count, back, forward) {
  const to = new Map([
    [back, index - 1],
    [forward, index + 1],
    ["Home", 0],
    ["End", count - 1],
  ]).get(key);
  return to === undefined ? to : Math.max(0, Math.min(to, count - 1));
}

function placeMenu() {
  if (!anchor?.isConnected) return closeMenu();
  const { left, top, bottom } = anchor.getClientRects()[0] ?? anchor.getBoundingClientRect();
  const fitsBelow = bottom + menu.offsetHeight + 2 * GAP < innerHeight;
  menu.style.left = `${Math.max(GAP, Math.min(left, innerWidth - menu.offsetWidth - GAP))}px`;
  menu.style.top = `${Math.max(GAP, fitsBelow ? bottom + GAP : top - menu.offsetHeight - GAP)}px`;
}

function closeMenu() {
  anchor?.classList.remove("open");
  anchor = undefined;
  menu.hidden = true;
}

function leaveMenu() {
  anchor?.focus();
  closeMenu();
}

/**
 * @param {HTMLElement} span
 * @param {Token} token
 * @param {(picked: Alternative) => void} onPick
 */
function openMenu(span, token, onPick) {
  closeMenu();
  const listed = token.top.some(({ id }) => id === token.id) ? token.top : [...token.top, token];
  const items = listed.map((alternative) => {
    const probability = Math.exp(alternative.logprob);
    const onclick = () => {
      leaveMenu();
      onPick(alternative);
    };
    const item = element("button", { onclick, ariaChecked: String(alternative.id === token.id) });
    item.setAttribute("role", "menuitemradio");
    item.append(
      element("code", {}, visible(alternative.token)),
      bar(probability),
      element("span", {}, percent(probability)),
    );
    return item;
  });
  menu.replaceChildren(element("p", {}, "Go on from here with"), ...items);
  menu.hidden = false;
  anchor = span;
  span.classList.add("open");
  placeMenu();
  items[listed.findIndex(({ id }) => id === token.id)].focus({ preventScroll: true });
}

menu.addEventListener("keydown", (event) => {
  const items = [...menu.querySelectorAll("button")];
  const to = moved(
    event.key,
    items.findIndex((item) => item === event.target),
    items.length,
    "ArrowUp",
    "ArrowDown",
  );
  if (to !== undefined) items[to].focus();
  else if (event.key === "Escape" || event.key === "Tab") leaveMenu();
  else return;
  event.preventDefault();
  event.stopPropagation();
});
addEventListener("pointerdown", ({ target }) => menu.contains(/** @type {Node} */ (target)) || closeMenu());
addEventListener("scroll", placeMenu, true);
addEventListener("resize", placeMenu);
addEventListener("hashchange", closeMenu);

/** It is one stop for Tab, and the arrows move within it. */
export class TokensView {
  element = element("div", { className: "tokens" });
  /** @type {HTMLElement[]} */
  #spans = [];
  /** @type {Token[]} */
  #tokens = [];
  #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #current = 0;

  /** @param {(tokens: Token[]) => void} onBranch Takes the tokens up to the one that was picked, with that one. */
  constructor(onBranch) {
    const indexOf = (/** @type {Event} */ event) => this.#spans.indexOf(/** @type {HTMLElement} */ (event.target));
    const open = (/** @type {number} */ index) => {
      const token = this.#tokens[index];
      this.#focus(index);
      openMenu(this.#spans[index], token, (picked) =>
        onBranch([...this.#tokens.slice(0, index), { ...token, ...picked }]),
      );
    };
    this.element.onclick = (event) => {
      if (indexOf(event) >= 0 && getSelection()?.isCollapsed) open(indexOf(event));
    };
    this.element.onkeydown = (event) => {
      const to = moved(event.key, indexOf(event), this.#spans.length, "ArrowLeft", "ArrowRight");
      if (to !== undefined) this.#focus(to);
      else if (event.key === "Enter" || event.key === " ") open(indexOf(event));
      else return;
      event.preventDefault();
    };
  }

  /** @param {Reply} reply */
  show({ tokens, given }) {
    this.#tokens = tokens;
    for (const { token, logprob } of tokens.slice(this.#spans.length)) {
      // A character that is split between tokens shows in the last of them.
      const text = this.#decoder.decode(bytesOf(token), { stream: true });
      const probability = Math.exp(logprob);
      const span = element("span", { title: percent(probability), tabIndex: this.#spans.length === 0 ? 0 : -1 }, text);
      span.setAttribute("role", "button");
      span.classList.toggle("break", text.startsWith("\n"));
      span.classList.toggle("fork", this.#spans.length + 1 === given);
      this.#spans.push(this.element.appendChild(shaded(span, probability)));
    }
    if (anchor) placeMenu();
  }

  /** @param {number} index */
  #focus(index) {
    this.#spans[this.#current].tabIndex = -1;
    this.#current = index;
    this.#spans[index].tabIndex = 0;
    this.#spans[index].focus();
  }
}
