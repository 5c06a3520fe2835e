// Markdown. The server parses it into a tree, and only the elements that are named here are built from that.

import { call } from "./api.js";
import { copyButton } from "./clipboard.js";
import { element, setChildren } from "./dom.js";

/** @typedef {string | [kind: string, details: Record<string, any>, ...children: any[]]} Tree */

const PLAIN_TAGS = new Set("blockquote br code del em hr p strong tbody thead tr ul".split(" "));
const PAUSE_MS = 50;

/** @param {string} text Only what has the form of an entity reaches the parser, and that can hold no markup. */
const withoutEntities = (text) =>
  text.replace(/&#?\w+;/g, (entity) =>
    new DOMParser().parseFromString(`x${entity}`, "text/html").body.innerText.slice(1),
  );

/**
 * A link fetches nothing until it is followed. One that does not lead to another site stays text.
 * @param {string} url
 * @param {HTMLElement} label
 */
function link(url, label) {
  const href = withoutEntities(url);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return label;
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}

/**
 * @param {string} label
 * @param {HTMLElement} code
 */
export function codeBlock(label, code) {
  const copy = copyButton("Copy code", () => code.textContent?.replace(/\n$/, "") ?? "");
  const caption = element("figcaption", {}, element("span", {}, label), copy);
  return element("figure", { className: "code" }, caption, element("pre", { tabIndex: 0 }, code));
}

/**
 * @param {Tree} tree
 * @returns {Node}
 */
function build(tree) {
  if (typeof tree === "string") return new Text(tree);
  const [kind, details, ...children] = tree;
  const filled = (/** @type {string} */ tag, properties = {}) => {
    const made = Object.assign(document.createElement(tag), properties);
    for (const child of children) made.append(build(child));
    return made;
  };
  switch (kind) {
    case "entity":
      return new Text(withoutEntities(children[0]));
    case "h":
      return filled(`h${Math.min(details.level + 1, 6)}`);
    case "ol":
      return filled("ol", { start: details.start });
    case "li": {
      const item = filled("li");
      if ("done" in details)
        item.prepend(element("input", { type: "checkbox", checked: details.done, disabled: true }));
      return item;
    }
    case "th":
    case "td":
      return filled(kind, { className: details.align });
    case "table":
      return element("div", { className: "table" }, filled("table"));
    case "pre":
      return codeBlock(details.language, filled("code"));
    case "a":
      return link(details.url, filled("span"));
    case "img":
      return link(details.url, filled("span", { className: "picture" }));
    default:
      return filled(PLAIN_TAGS.has(kind) ? kind : "span");
  }
}

/** Text that may grow. Where the server cannot parse it, it shows as it is. */
export class MarkdownView {
  element = element("div", { className: "markdown" });
  #text = "";
  /** @type {{json: string, node: Node}[]} */
  #blocks = [];

  /** @param {string} text */
  show(text) {
    if (text === this.#text) return;
    this.#text = text;
    if (this.element.ariaBusy !== "true") this.#catchUp();
  }

  async #catchUp() {
    this.element.ariaBusy = "true";
    if (!this.element.hasChildNodes()) this.#showPlain("plain waiting");
    for (let text; text !== this.#text; ) {
      if (text !== undefined) await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      text = this.#text;
      try {
        const [, , ...blocks] = await (await call("page/markdown", { text })).json();
        this.#showBlocks(blocks);
      } catch {
        this.#showPlain("plain");
      }
    }
    this.element.ariaBusy = "false";
  }

  /** @param {string} className */
  #showPlain(className) {
    this.element.replaceChildren(element("p", { className }, this.#text));
  }

  /** @param {Tree[]} trees Blocks that have not changed stay, so that they can be selected while more arrives. */
  #showBlocks(trees) {
    this.#blocks = trees.map((tree, i) => {
      const json = JSON.stringify(tree);
      return this.#blocks[i]?.json === json ? this.#blocks[i] : { json, node: build(tree) };
    });
    setChildren(
      this.element,
      this.#blocks.map(({ node }) => node),
    );
  }
}
