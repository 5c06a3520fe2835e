// Text from the user or the model reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const ALTERNATIVES = 5;

let canChat = true;
let modelName;
let history = [];
let running = null; // The AbortController of the reply in progress.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shaded(made, probability) {
  made.style.setProperty("--p", probability);
  return made;
}

const row = (className, ...cells) => element("tr", className, ...cells.map((cell) => element("td", "", cell)));
const bar = (probability) => shaded(element("div", "bar"), probability);
const percent = (probability) => `${(100 * probability).toFixed(1)}%`;

async function call(path, body, signal) {
  const key = byId("key").value;
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify({ model: modelName, ...body }), signal });
  byId("key-form").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

/** A fast model would otherwise keep the page too busy to paint, or to notice the stop button. */
function pacer() {
  let since = performance.now();
  return async () => {
    if (document.hidden || performance.now() - since < 30) return;
    await new Promise((resolve) => setTimeout(resolve));
    since = performance.now();
  };
}

async function* events(response, signal) {
  const pause = pacer();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the server closed the connection");
    const whole = (unread + value).split("\n\n");
    unread = whole.pop();
    for (const data of whole.map((line) => line.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const event = JSON.parse(data);
      if (event.error) throw new Error(event.error.message);
      yield event;
      await pause();
      signal.throwIfAborted();
    }
  }
}

/** An event handler that shows what `action` throws. */
const reporting = (action) => async (event) => {
  event?.preventDefault();
  byId("error").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign(byId("error"), { textContent: error.message, hidden: false });
  }
};

// Chat

function showAlternatives(span, entry) {
  const listed = entry.top_logprobs.some(({ token }) => token === entry.token);
  const table = byId("alternatives");
  table.tBodies[0].replaceChildren(
    ...[...entry.top_logprobs, ...(listed ? [] : [entry])].map(({ token, logprob }) =>
      row(token === entry.token ? "chosen" : "", JSON.stringify(token), percent(Math.exp(logprob)), bar(Math.exp(logprob))),
    ),
  );
  table.hidden = false;
  const { left, top, bottom } = span.getBoundingClientRect();
  const fitsBelow = bottom + table.offsetHeight + 8 < innerHeight;
  table.style.left = `${Math.max(0, Math.min(left, innerWidth - table.offsetWidth - 8))}px`;
  table.style.top = `${fitsBelow ? bottom + 4 : top - table.offsetHeight - 4}px`;
}

function tokenSpan(entry, decoder) {
  // A character that is split between tokens shows in the last of them.
  const text = decoder.decode(Uint8Array.from(entry.bytes), { stream: true });
  const span = shaded(element("span", "token", text), Math.exp(entry.logprob));
  span.onpointerenter = () => showAlternatives(span, entry);
  span.onpointerleave = () => (byId("alternatives").hidden = true);
  return span;
}

/** The log-probabilities of a plain completion, in the shape that chat has. */
function completionEntries({ tokens, token_logprobs, top_logprobs }) {
  return tokens.map((token, i) => ({
    token,
    logprob: token_logprobs[i],
    bytes: /^bytes:(\\x..)+$/.test(token)
      ? token.split("\\x").slice(1).map((digits) => parseInt(digits, 16))
      : new TextEncoder().encode(token),
    top_logprobs: Object.entries(top_logprobs[i])
      .map(([token, logprob]) => ({ token, logprob }))
      .sort((a, b) => b.logprob - a.logprob),
  }));
}

function requestReply(messages, signal) {
  const [temperature, max_tokens] = ["temperature", "max-tokens"].map((id) => byId(id).valueAsNumber);
  const common = { stream: true, temperature, max_tokens };
  return canChat
    ? call("v1/chat/completions", { ...common, messages, logprobs: true, top_logprobs: ALTERNATIVES }, signal)
    : call("v1/completions", { ...common, prompt: messages.at(-1).content, logprobs: ALTERNATIVES }, signal);
}

/** A chosen file as a part of a message, and as the page shows it. */
async function attachment(file) {
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  return file.type.startsWith("image/")
    ? { part: { type: "image_url", image_url: { url } }, view: Object.assign(element("img", ""), { src: url, alt: file.name }) }
    : { part: { type: "audio_url", audio_url: { url } }, view: element("div", "", file.name) };
}

function setRunning(controller) {
  running = controller;
  byId("stop").hidden = !running;
  byId("send").hidden = byId("clear").disabled = Boolean(running);
}

async function send() {
  if (running) return;
  const text = byId("message").value;
  const question = { role: "user", content: text };
  const answer = { role: "assistant", content: "" };
  const shown = [element("div", "user", text), element("div", "assistant"), element("small", "")];
  const [asked, tokens, note] = shown;
  const log = byId("messages");
  const decoder = new TextDecoder();
  log.append(...shown);
  byId("scroller").scrollTop = 0;
  byId("message").value = "";
  setRunning(new AbortController());
  try {
    const attached = await Promise.all([...byId("files").files].map(attachment));
    if (attached.length > 0) question.content = [...attached.map(({ part }) => part), { type: "text", text }];
    asked.prepend(...attached.map(({ view }) => view));
    const response = await requestReply([...history, question], running.signal);
    for await (const { choices: [choice] } of events(response, running.signal)) {
      const entries = canChat ? (choice.logprobs?.content ?? []) : completionEntries(choice.logprobs);
      tokens.append(...entries.map((entry) => tokenSpan(entry, decoder)));
      answer.content += choice.delta?.content ?? "";
      if (choice.finish_reason === "length") note.textContent = "Reached the limit";
    }
  } catch (error) {
    if (!running.signal.aborted) {
      for (const part of shown) part.remove();
      byId("message").value ||= text;
      throw error;
    }
    note.textContent = "Stopped";
  } finally {
    setRunning(null);
  }
  byId("files").value = "";
  history.push(question, answer);
}

byId("chat-form").onsubmit = reporting(send);
byId("stop").onclick = () => running.abort();
byId("clear").onclick = () => {
  history = [];
  byId("messages").replaceChildren();
};
byId("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("chat-form").requestSubmit();
};

// Rank

async function rank() {
  const request = { prompt: byId("prompt").value, targets: byId("targets").value.split("\n").filter(Boolean) };
  const { targets } = await (await call("v1/score", request)).json();
  for (const target of targets) target.logprob ??= -Infinity;
  targets.sort((a, b) => b.logprob - a.logprob);
  const weights = targets.map(({ logprob }) => Math.exp(logprob - targets[0].logprob));
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  byId("ranking").tBodies[0].replaceChildren(
    ...targets.map(({ text, logprob, tokens }, i) =>
      row("", text, logprob.toFixed(3), tokens.length, percent(weights[i] / total), bar(weights[i] / total)),
    ),
  );
  byId("ranking").hidden = false;
}

byId("rank-form").onsubmit = reporting(rank);

// The frame

const VIEWS = ["chat", "rank"];
for (const chosen of VIEWS) {
  byId(`${chosen}-tab`).onclick = () => {
    for (const view of VIEWS) {
      byId(view).hidden = view !== chosen;
      byId(`${view}-tab`).setAttribute("aria-pressed", view === chosen);
    }
  };
}

const connect = reporting(async () => {
  const [model] = (await (await call("v1/models")).json()).data;
  byId("model").textContent = model.id;
  modelName = model.id;
  canChat = model.chat;
  const kinds = [model.images && "image/jpeg,image/png,image/webp", model.audio && "audio/*"].filter(Boolean);
  byId("files").accept = kinds.join();
  byId("attach").hidden = !canChat || kinds.length === 0;
  if (!canChat) byId("message").placeholder = "This model has no chat template. Write text for it to continue";
});
byId("key-form").onsubmit = connect;
connect();
