// Ranking continuations by their score.

import { call } from "./api.js";
import { bar, byId, element, percent } from "./dom.js";
import { requireModel } from "./models.js";
import { reporting } from "./notice.js";

/** @type {(...cells: (Node | string)[]) => HTMLElement} */
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

async function rank() {
  const request = {
    model: (await requireModel()).id,
    prompt: byId("prompt", HTMLTextAreaElement).value,
    targets: byId("targets", HTMLTextAreaElement).value.split("\n").filter(Boolean),
  };
  /** @type {{targets: {text: string, logprob: number, tokens: unknown[]}[]}} */
  const { targets } = await (await call("v1/score", request)).json();
  for (const target of targets) target.logprob ??= -Infinity;
  targets.sort((a, b) => b.logprob - a.logprob);
  const weights = targets.map(({ logprob }) => Math.exp(logprob - targets[0].logprob));
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const table = byId("ranking", HTMLTableElement);
  table.tBodies[0].replaceChildren(
    ...targets.map(({ text, logprob, tokens }, i) =>
      row(text, logprob.toFixed(3), String(tokens.length), percent(weights[i] / total), bar(weights[i] / total)),
    ),
  );
  table.hidden = false;
}

byId("rank-form", HTMLFormElement).onsubmit = reporting(rank);
