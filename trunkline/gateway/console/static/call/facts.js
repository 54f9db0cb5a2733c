// The cards that list what is known of a call.
import { card, el, facts } from "../common/dom.js";
import { endedBy, farRole } from "../common/endings.js";
import { answer, count, joined, length, line, ms, party, when, words } from "../common/format.js";
import { transferState } from "../common/progress.js";

export function summary(call) {
  const transfer = (attempt) => [`Transfer to ${party(attempt.name)}`, [transferState(call, attempt), attempt.detail].filter(Boolean).join(": ")];
  return card("Details", facts([
    ["Started", when(call.started_at)],
    ["Length", length(call)],
    ["Agent", call.agent],
    ["Line", joined(line(call), call.direction === "outbound" && "outbound")],
    ["From", call.from],
    ["To", call.to],
    ["Connected to", call.connected_to],
    ["Answered by", call.answered_by],
    ["Keys", call.dtmf],
    ["Moved to another gateway", call.gateway_moves > 0 ? (call.gateway_moves === 1 ? "Once" : `${count(call.gateway_moves)} times`) : null],
    ["Ended by", endedBy(call)],
    ["Ending", call.end_detail],
    ["Before the answer", call.early_media],
    ...call.transfers.map(transfer),
  ]));
}

export function variables(call) {
  const given = Object.entries(call.variables).filter(([, value]) => value);
  return given.length > 0 && card("Variables", facts(given.map(([name, value]) => [name, el("bdi", {}, value)])));
}

export function analysis(call) {
  if (!call.analysis_state) return null;
  const { summary: text, ...fields } = call.analysis ?? {};
  return card(
    "Analysis",
    call.analysis_state === "pending" && el("p", { class: "faint" }, "It has not been written yet."),
    text != null && el("p", { dir: "auto" }, text),
    facts(Object.entries(fields).map(([name, value]) => [name, answer(value)])),
    !!call.analysis_error && el("p", { class: "problem" }, call.analysis_error),
  );
}

export function network(call) {
  const { loss, jitter_ms, peer_loss, peer_jitter_ms, round_trip_ms } = call.quality;
  const share = (value) => (value == null ? null : `${(100 * value).toFixed(1)}%`);
  const time = (value) => (value == null ? null : ms(value / 1000));
  const measured = [
    ["Codec", call.codec],
    ["Encryption", call.srtp],
    ["Path", call.ice],
    ["Loss to us", share(loss)],
    ["Jitter to us", time(jitter_ms)],
    ["Loss to them", share(peer_loss)],
    ["Jitter to them", time(peer_jitter_ms)],
    ["Round trip", time(round_trip_ms)],
    ...Object.entries(call.media).map(([name, number]) => [words(name), count(number)]),
    ["Worker", call.worker],
    ["Id at the far end", call.remote_id],
  ];
  const them = farRole(call).toLowerCase();
  const oneWay = { nothing_received: `nothing came from the ${them}`, nothing_delivered: `ours did not reach the ${them}` };
  const warning = call.one_way_audio && el("p", { class: "problem" }, `One-way audio: ${oneWay[call.one_way_audio]}.`);
  return measured.some(([, value]) => value) && card("Network", warning, facts(measured));
}
