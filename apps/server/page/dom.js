// Elements. No script of the page parses a user's or a model's text as markup: it only ever becomes text nodes.

const SVG = "http://www.w3.org/2000/svg";

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string | false | undefined)[]} children Those that are empty or false are left out.
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {string} name A symbol of page.html. */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.appendChild(document.createElementNS(SVG, "use")).setAttribute("href", `#icon-${name}`);
  return svg;
}

/**
 * @param {string} name
 * @param {string} label
 * @param {() => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  return element("button", { type: "button", className: "icon", title: label, ariaLabel: label, onclick }, icon(name));
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 */
export const textButton = (label, onclick) => element("button", { type: "button", onclick }, label);

/**
 * Like `replaceChildren`, but those that stay keep their focus, selection and scrolling.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Gives the style sheet a probability as `--p`.
 * @template {HTMLElement} T
 * @param {T} target
 * @param {number} probability
 */
export function shaded(target, probability) {
  target.style.setProperty("--p", probability.toFixed(4));
  return target;
}

/** @param {number} probability */
export const percent = (probability) => `${(100 * probability).toFixed(1)}%`;

/** @param {number} probability */
export const bar = (probability) => shaded(element("span", { className: "bar" }), probability);

/**
 * Makes Enter submit a text area's form, and leaves Shift+Enter to break the line.
 * @param {HTMLTextAreaElement} area
 */
export function submitOnEnter(area) {
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    area.form?.requestSubmit();
  });
}
