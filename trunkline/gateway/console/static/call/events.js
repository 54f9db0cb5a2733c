// What happened in a call besides speech, as lines for its transcript.
import { farRole } from "../common/endings.js";
import { clock, party, secondsBetween } from "../common/format.js";
import { transferState } from "../common/progress.js";

const STARTERS = { agent: "The agent", operator: "An operator", gateway: "The gateway" };
const TAKE_OVER_ENDS = {
  handed_back: "The supervisor handed the call back to the agent",
  left: "The supervisor left, and the agent has the call again",
  lost: "The supervisor's connection was lost, and the agent has the call again",
};

function transfer(call, attempt) {
  const start = attempt.by ? `${STARTERS[attempt.by]} started a transfer` : "Transfer";
  return [attempt.started_at, `${start} to ${party(attempt.name)}: ${transferState(call, attempt)}`];
}

// Words that a supervisor had said are turns, and need no line.
function stepIn({ kind, started_at, ended_at, outcome }) {
  const lasted = ended_at ? ` for ${clock(secondsBetween(started_at, ended_at))}` : "";
  if (kind === "listen") return [[started_at, `A supervisor ${ended_at ? "listened" : "is listening"}${lasted}`]];
  if (kind !== "take_over") return [];
  const start = [started_at, `A supervisor took over${lasted}`];
  return TAKE_OVER_ENDS[outcome] ? [start, [ended_at, TAKE_OVER_ENDS[outcome]]] : [start];
}

// Each has `text`, and `start_s` since the answer. They are in order.
export function events(call) {
  const handedOn = ({ at, to }) => [at, `${farRole(call, new Date(at) - 1)} transferred the call to ${party(to)}`];
  return [...call.transfers.map((attempt) => transfer(call, attempt)), ...call.steps_in.flatMap(stepIn), ...call.far_end_transfers.map(handedOn)]
    .map(([at, text]) => ({ text, start_s: secondsBetween(call.answered_at ?? call.started_at, at) }))
    .sort((a, b) => a.start_s - b.start_s);
}
