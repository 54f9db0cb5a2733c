// Why each reply took as long as it did: its stages, its tools and its LLM requests.
import { badge, card, el, table } from "../common/dom.js";
import { clock, count, duration, joined, ms, words } from "../common/format.js";

const STAGES = ["wait", "recognition", "brain", "voice", "playout"];
const NAMES = { wait: "End of speech", filler: "Filler, until the answer" };
const SAME_S = 0.05;

const name = (stage) => NAMES[stage] ?? words(stage);
const total = (turn) => turn.answer_delay_s ?? turn.delay_s;

function stages(turn) {
  const fillerS = total(turn) - turn.delay_s;
  const timed = STAGES.map((stage) => [stage, turn.delay[`${stage}_s`]]);
  return fillerS > SAME_S ? [...timed, ["filler", fillerS]] : timed;
}

// A filler's delay must not pass for the answer's. Records without `alive_at` timed only the first sound.
function whyUntimed(call, turn) {
  if (turn.answer_delay_s != null) return null;
  return call.alive_at ? "No answer was heard" : turn.tools.length > 0 && "The answer was not timed";
}

// The LLM requests and tools between the caller's turn before this one, and the caller's next.
function work(call, index) {
  const asked = call.turns.findLastIndex((turn, at) => at < index && turn.role === "caller");
  const next = call.turns.findIndex((turn, at) => at > index && turn.role === "caller");
  const tools = call.turns.slice(asked + 1, next < 0 ? undefined : next).flatMap((turn) => turn.tools);
  const requests = call.llm_requests.filter((request) => request.turn === asked && !request.discarded);
  const timed = [...requests.map((request) => ["LLM", request.duration_s]), ...tools.map((use) => [use.name, use.duration_s])];
  return timed.filter(([, seconds]) => seconds != null).map(([what, seconds]) => `${what} ${duration(seconds)}`);
}

export function waterfall(call) {
  const timed = [...call.turns.entries()].filter(([, turn]) => turn.delay);
  if (!timed.length) return null;
  const longest = Math.max(...timed.map(([, turn]) => total(turn)), 0.001);

  function row([index, turn]) {
    const parts = stages(turn);
    const bars = parts.map(([stage, s]) =>
      el("i", { class: stage, title: `${name(stage)}: ${ms(s)}`, style: { width: `${(100 * s) / longest}%` } }, s > longest / 7 ? duration(s) : ""),
    );
    const label = parts.map(([stage, s]) => `${name(stage)} ${ms(s)}`).join(", ");
    const missing = whyUntimed(call, turn);
    const firstSound = (missing || parts.length > STAGES.length) && `First sound after ${duration(turn.delay_s)}`;
    const note = joined(firstSound, missing, ...work(call, index));
    return el("li", {},
      el("span", { class: "clipped", dir: "auto" }, turn.text),
      el("span", { class: "bars", role: "img", "aria-label": label }, bars),
      el("b", {}, missing ? "–" : ms(total(turn))),
      !!note && el("span", { class: "note" }, note));
  }
  const legend = [...STAGES, "filler"].map((stage) => el("span", {}, el("i", { class: stage }), name(stage)));
  return card("Delay before each reply", el("p", { class: "legend" }, legend), el("ol", { class: "waterfall" }, timed.map(row)));
}

function outcome(request) {
  if (request.outcome === "failed") return [badge("Failed", "bad"), el("span", { class: "note" }, request.error)];
  return badge(request.discarded ? "Not used" : words(request.outcome ?? "running"));
}

function tokens(all, part, partName) {
  return [count(all), part > 0 && el("span", { class: "note" }, `${count(part)} ${partName}`)];
}

export function llmRequests(call) {
  if (!call.llm_requests.length) return null;
  const requests = table(["At", "In reply to", "Model", "First token", "Took", "Tokens in", "Tokens out", "Outcome"]);
  const cells = (request) => [
    clock(request.start_s),
    el("span", { class: "clipped", dir: "auto" }, call.turns[request.turn]?.text),
    request.model,
    duration(request.first_token_s),
    duration(request.duration_s),
    tokens(request.input_tokens, request.cached_tokens, "cached"),
    tokens(request.output_tokens, request.reasoning_tokens, "reasoning"),
    outcome(request),
  ];
  requests.show(call.llm_requests.map((request, index) => [index, cells(request)]));
  return card("LLM requests", requests.node);
}
