// How a call ended, and who ended it.
import { badge } from "./dom.js";
import { party, words } from "./format.js";

// By `end_reason`, for calls in either direction.
const ORDINARY = {
  caller_hangup: "Customer hung up",
  agent_hangup: "Agent hung up",
  api_hangup: "Operator hung up",
  transferred: "Transferred",
  caller_silent: "Customer was silent",
  cancelled: "Cancelled",
  busy: "Busy",
  no_answer: "No answer",
  rejected: "Declined",
};
const FAULTS = {
  not_understood: "Not understood",
  failed: "Could not be placed",
  no_ack: "Never connected",
  no_common_codec: "No common audio format",
  ice_failed: "Audio could not connect",
  dtls_failed: "Audio could not be encrypted",
  connection_lost: "Connection lost",
  agent_not_ready: "Agent was not ready",
  media_timeout: "Audio stopped",
  session_expired: "Session expired",
  max_length: "Time limit reached",
  worker_lost: "Speech worker failed",
  model_failed: "Voice failed",
  media_lost: "Audio process failed",
  gateway_lost: "Gateway was lost",
  move_failed: "Could not be moved",
  no_room: "No room",
  no_worker: "No speech worker",
  shutdown: "Gateway was stopped",
  error: "Fault in the gateway",
};
export const ENDINGS = { ...ORDINARY, ...FAULTS };
export const endingName = (reason) => ENDINGS[reason] ?? words(reason);
export const isFault = (reason) => !(reason in ORDINARY);

// A record calls the far end "caller" also when we dialled it, or when it has handed its place on.
// `time` is when it spoke or acted, and is by default the call's end.
export function farRole(call, time = Infinity) {
  if (call.far_end_transfers.some(({ at }) => new Date(at) <= time)) return "New party";
  return call.direction === "outbound" ? "Callee" : "Caller";
}

export function ending(call) {
  const reason = call.end_reason ?? "ended";
  const particular = {
    caller_hangup: `${farRole(call)} hung up`,
    caller_silent: `${farRole(call)} was silent`,
    api_hangup: "Ended by operator",
    cancelled: call.direction === "inbound" ? "Caller gave up" : null,
  };
  return badge(particular[reason] ?? endingName(reason), isFault(reason) ? "bad" : "");
}

export function endedBy(call) {
  const target = call.transfers.findLast((attempt) => attempt.outcome === "answered");
  return {
    caller: "The caller",
    callee: "The person called",
    new_party: `${party(call.connected_to ?? "")}, who took the other side's place`,
    transfer_target: `${party(target?.name ?? "")}, after the transfer`,
    agent: "The agent",
    operator: "An operator",
    gateway: "The gateway",
  }[call.ended_by];
}
