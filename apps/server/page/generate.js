// Has the server write one reply.

import { stream } from "./api.js";
import { contentOf } from "./attachments.js";

const ALTERNATIVES = 5;
const IMPOSSIBLE = -9999; // JSON has no infinity.

/**
 * @param {Message} message
 * @param {Message | undefined} next
 * @returns {object[]} In OpenAI's shape.
 */
function toRequest(message, next) {
  const { role, calls, thinking } = message;
  if (role === "tool") return calls.map(({ id, result }) => ({ role, tool_call_id: id, content: result }));
  const tool_calls = (next?.role === "tool" ? calls : []).map((call) => ({
    id: call.id,
    type: "function",
    function: { name: call.name, arguments: call.arguments },
  }));
  return [{ role, content: contentOf(message), reasoning_content: thinking, tool_calls }];
}

/**
 * @param {Message[]} history
 * @param {Reply} reply
 */
function requestFor(history, { recipe, tokens }) {
  const common = {
    ...recipe.options,
    model: recipe.model,
    reply_start: tokens.map(({ id }) => id),
    stream_options: { include_usage: true },
  };
  if (!recipe.template) {
    const prompt = contentOf(history[history.length - 1]);
    return { path: "v1/completions", body: { ...common, prompt, logprobs: ALTERNATIVES, chat_logprobs: true } };
  }
  const messages = history.flatMap((message, i) => toRequest(message, history[i + 1]));
  if (recipe.system.trim()) messages.unshift({ role: "system", content: recipe.system });
  const body = { ...common, messages, continue_final_message: false, logprobs: true, top_logprobs: ALTERNATIVES };
  return { path: "v1/chat/completions", body };
}

/** @type {(entry: any) => Alternative} */
const alternativeOf = ({ id, token, logprob }) => ({ id, token, logprob: logprob ?? IMPOSSIBLE });

/**
 * @param {Message & {reply: Reply}} message
 * @param {any} choice
 */
function take(message, { delta, text, logprobs, finish_reason }) {
  message.content += delta?.content ?? text ?? "";
  message.thinking += delta?.reasoning_content ?? "";
  for (const { index, id, function: part } of delta?.tool_calls ?? []) {
    message.calls[index] ??= { id, name: part.name, arguments: "", result: "" };
    message.calls[index].arguments += part.arguments;
  }
  for (const entry of logprobs?.content ?? []) {
    message.reply.tokens.push({ ...alternativeOf(entry), top: entry.top_logprobs.map(alternativeOf) });
  }
  message.reply.finish = finish_reason ?? "";
}

/**
 * Fills in `message`, going on from the tokens that its reply has. It yields after each change.
 * @param {Message[]} history
 * @param {Message & {reply: Reply}} message
 * @param {AbortSignal} signal
 * @param {object} [overrides] Fields of the request that are no part of the recipe.
 */
export async function* generate(history, message, signal, overrides) {
  const { reply } = message;
  const { path, body } = requestFor(history, reply);
  let first;
  for await (const { model, choices, usage, sampling } of stream(path, { ...body, ...overrides }, signal)) {
    for (const choice of choices) take(message, choice);
    if (reply.tokens.length > reply.given) first ??= { time: performance.now(), count: reply.tokens.length };
    const seconds = first ? (performance.now() - first.time) / 1000 : 0;
    if (first && seconds > 0.1) reply.speed = (reply.tokens.length - first.count) / seconds;
    reply.cached = usage?.prompt_tokens_details.cached_tokens ?? 0;
    // With what the server chose, the recipe outlasts a change of its defaults.
    reply.recipe = { ...reply.recipe, model, options: { ...sampling, ...reply.recipe.options } };
    yield;
  }
}
