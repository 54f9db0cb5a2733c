// What is live now: calls, workers and trunks.
import { api } from "../api.js";
import { liveActions } from "../call/actions.js";
import { badge, card, el, table } from "../common/dom.js";
import { joined, length, line, words } from "../common/format.js";
import { PAGE, excerpt, gaps, pager, who } from "../common/listing.js";
import { latestTransfer, state } from "../common/progress.js";

const NO_CALLS = "It takes no calls. Tell your administrator.";
const WORKER_STATES = {
  ready: ["Ready", "good"],
  stopping: ["Stopping", "warn", "It is finishing its calls, and takes no new ones."],
  quiet: ["Not answering", "bad", NO_CALLS],
  failing: ["Failing", "bad", NO_CALLS],
  no_model: ["Failing", "bad", NO_CALLS],
  lost: ["Not connected", "bad", NO_CALLS],
};

function load(used, room) {
  const bar = room > 0 && el("meter", { min: 0, max: room, high: room * 0.8, optimum: 0, value: used, "aria-label": "Load" });
  return el("span", { class: "load" }, bar, room == null ? `${used}` : `${used} of ${room}`);
}

function callRow(call) {
  const progress = [state(call), latestTransfer(call)];
  return [call.id, [who(call), call.agent, line(call), progress, length(call), excerpt(call), liveActions(call)]];
}

function workerRow(worker) {
  const [text, kind, advice] = WORKER_STATES[worker.state] ?? [words(worker.state), "bad"];
  const notes = [worker.problem, advice].filter(Boolean).map((note) => el("span", { class: "note long" }, note));
  const models = joined(worker.about.voice, worker.about.recognizer);
  return [worker.url, [worker.id, [badge(text, kind), notes], load(worker.load, worker.capacity), models]];
}

function trunkState({ reachable, registered }) {
  if (reachable === false) return badge("Unreachable", "bad");
  if (registered === false) return badge("Not registered", "bad");
  if (registered || reachable) return badge(registered ? "Registered" : "Reachable", "good");
  return badge("Not checked");
}

const trunkRow = (trunk) => [trunk.name, [trunk.name, trunkState(trunk), load(trunk.calls, trunk.max_calls), trunk.problem]];

export function livePage(query, signal) {
  const calls = table(["Who", "Agent", "Line", "State", "Length", "Last said", "Actions"], "No call is under way.");
  const workers = table(["Worker", "State", "Calls", "Models"], "No worker is running, so calls are refused.");
  const trunks = table(["Trunk", "State", "Calls", "Problem"], "The config has no trunk.");
  const [more, missing] = [pager("live", query), gaps()];
  const wanted = new URLSearchParams({ ...PAGE, state: "live", ...(query.has("cursor") && { cursor: query.get("cursor") }) });

  async function refresh() {
    const [live, pool, plan] = await Promise.all([`calls?${wanted}`, "workers", "trunks"].map((path) => api(path, { signal })));
    calls.show(live.calls.map(callRow));
    more.show(live.next);
    missing.show(live);
    workers.show(pool.workers.map(workerRow));
    trunks.show(plan.trunks.map(trunkRow));
    return true;
  }
  const cards = [card("Calls", missing.node, calls.node, more.node), card("Workers", workers.node), card("Trunks", trunks.node)];
  return { title: "Live", node: el("div", {}, el("h1", {}, "Live"), cards), refresh };
}
