// One message on the page.

import { goOn, running } from "./actions.js";
import { attachmentView } from "./attachments.js";
import { callView, resultsForm, resultView } from "./calls.js";
import { element, setChildren } from "./dom.js";
import { editor } from "./editor.js";
import { MarkdownView } from "./markdown.js";
import { messageFooter } from "./message_footer.js";
import { reporting } from "./notice.js";
import { TokensView } from "./tokens.js";

/** @typedef {(inspecting: boolean, isLast: boolean) => (Node | string | false | undefined)[]} Body Its parts as of now. */

const SPEAKERS = { user: "You", assistant: "The model", tool: "Tools" };

/** @type {(message: Message) => Body} */
function fixedBody({ files, content, calls }) {
  const parts = [
    files.length > 0 && element("div", { className: "files" }, ...files.map((file) => attachmentView(file))),
    content && element("p", { className: "bubble", dir: "auto" }, content),
    ...calls.map(resultView),
  ];
  return () => parts;
}

/** @type {(chat: Chat, message: Message) => Body} */
function assistantBody(chat, message) {
  const generated = /** @type {import("./actions.js").Generated} */ (message);
  const tokens = new TokensView((start) => reporting(() => goOn(chat, generated, start))());
  const summary = element("summary");
  const thoughts = element("p", { className: "plain", dir: "auto" });
  const thinking = element("details", { className: "thinking" }, summary, thoughts);
  const markdown = new MarkdownView();
  const continuation = element("p", { className: "plain", dir: "auto" });
  const calls = element("div");
  const waiting = element("p", { className: "dots", ariaLabel: "Waiting for the model" });
  /** @type {HTMLElement | undefined} */
  let results;

  /** Leaves text alone that is up to date, since it may be selected. */
  const setText = (/** @type {HTMLElement} */ target, /** @type {string} */ text) => {
    if (target.textContent !== text) target.textContent = text;
  };

  return (inspecting, isLast) => {
    const { reply, content } = message;
    const writing = running.get(chat)?.message === message && !reply?.finish;
    const asks = isLast && message.calls.length > 0 && (!reply || reply.finish === "tool_calls");
    const form = asks && (results ??= resultsForm(chat, message.id, message.calls));
    if (inspecting && reply) {
      tokens.show(reply);
      return [writing && reply.tokens.length === 0 && waiting, tokens.element, form];
    }
    const isRaw = reply?.recipe.template === false;
    isRaw ? setText(continuation, content) : markdown.show(content);
    setText(thoughts, message.thinking.trim());
    setText(summary, writing && !content && message.calls.length === 0 ? "Thinking…" : "Thinking");
    const cards = message.calls.map(callView);
    if (calls.textContent !== cards.map((card) => card.textContent).join("")) calls.replaceChildren(...cards);
    return [
      writing && !content && !thoughts.textContent && cards.length === 0 && waiting,
      thoughts.textContent ? thinking : false,
      isRaw ? continuation : markdown.element,
      calls,
      form,
    ];
  };
}

/**
 * @param {Chat} chat
 * @param {Message} message
 * @param {() => void} redraw
 */
export function messageView(chat, message, redraw) {
  const article = element("article", { className: message.role, ariaLabel: SPEAKERS[message.role], tabIndex: -1 });
  const body = message.role === "assistant" ? assistantBody(chat, message) : fixedBody(message);
  /** @type {HTMLFormElement | undefined} */
  let form;
  const footer = messageFooter(chat, message, () => {
    form = editor(chat, message, () => {
      form = undefined;
      redraw();
    });
    redraw();
    form.querySelector("textarea")?.focus();
  });

  /** @type {(inspecting: boolean, isLast: boolean) => HTMLElement} */
  return (inspecting, isLast) => {
    footer.update(inspecting, isLast);
    article.ariaBusy = String(running.get(chat)?.message === message);
    const parts = form ? [form] : [...body(inspecting, isLast), footer.element];
    setChildren(article, /** @type {Node[]} */ (parts.filter(Boolean)));
    return article;
  };
}
