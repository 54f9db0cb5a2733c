// What is happening to a call: its state, and how its transfers go.
import { badge, el } from "./dom.js";
import { ending } from "./endings.js";
import { clock, party, secondsBetween, words } from "./format.js";

const STAGES = { referring: "Handing over", dialling: "Ringing", briefing: "Briefing them" };
const OUTCOMES = { rejected: "Declined", machine: "Reached voicemail", unconfirmed: "Not confirmed" };

const transferUnderWay = (call) => call.transfers.find((attempt) => attempt.outcome == null);
const transferred = (call) => call.transfers.some((attempt) => attempt.outcome === "answered");
export const takenOver = (call) => call.steps_in.some((step) => step.kind === "take_over" && !step.ended_at);

// Why a call can be neither transferred nor spoken to just now, and what to do. Null if it can.
export function obstacle(call) {
  if (call.state === "ended") return "The call has ended, so there is nothing more to do.";
  if (call.state === "ringing") return "The call has not been answered yet. Wait until it is active.";
  if (transferUnderWay(call)) return "A transfer is under way. Wait for its outcome, which Live shows.";
  return transferred(call) ? "The call has been put through to someone, so there is nothing more to do." : null;
}

export function transferState(call, { outcome, stage }) {
  if (outcome) return OUTCOMES[outcome] ?? words(outcome);
  return call.state === "ended" ? "Outcome not known" : (STAGES[stage] ?? "Starting");
}

export function state(call) {
  if (call.state === "ended") return ending(call);
  if (call.state === "ringing") return badge("Ringing", "warn");
  if (transferUnderWay(call)) return badge("Transferring", "warn");
  if (transferred(call)) return badge("Transferred", "info");
  return takenOver(call) ? badge("Taken over", "info") : badge("Active", "good");
}

// The latest transfer in one line, or null if there has been none.
export function latestTransfer(call) {
  const attempt = call.transfers.at(-1);
  if (!attempt) return null;
  const waited = attempt.outcome || call.state === "ended" ? "" : `, ${clock(secondsBetween(attempt.started_at))}`;
  const kind = attempt.outcome && attempt.outcome !== "answered" ? "note bad" : "note";
  return el("span", { class: kind }, "Transfer to ", el("bdi", {}, party(attempt.name)), `: ${transferState(call, attempt)}${waited}`);
}
