// One call's page.
import { api } from "../api.js";
import { card, el, slot } from "../common/dom.js";
import { farEnd, length } from "../common/format.js";
import { latestTransfer, obstacle, state } from "../common/progress.js";
import { eraseButton, liveActions } from "./actions.js";
import { llmRequests, waterfall } from "./delays.js";
import { analysis, network, summary, variables } from "./facts.js";
import { ladder } from "./ladder.js";
import { player } from "./player.js";
import { stepIn } from "./step_in.js";
import { transcript } from "./transcript.js";

const NOT_RECORDED = "This call has no recording. Your administrator can turn recording on for its agent.";

export function callPage(id, signal) {
  const names = ["heading", "actions", "player", "summary", "analysis", "variables", "delays", "llm", "network", "sip"];
  const slots = Object.fromEntries(names.map((name) => [name, slot()]));
  const nodes = (...some) => some.map((name) => slots[name].node);
  const [talk, controls] = [transcript(), stepIn(id, signal)];
  const content = el("div", { hidden: "" },
    el("div", { class: "title" }, nodes("heading", "actions")),
    el("div", { class: "columns" },
      card("Conversation", nodes("player"), talk.node, controls.node),
      el("div", {}, nodes("analysis", "summary", "variables"))),
    nodes("delays", "llm", "network", "sip"));
  let [recording, erasure, erased] = [null, null, false];
  const followErasure = (answer) => (erasure = answer.then(showErased));

  function showErased({ unreachable }) {
    erased = true;
    const later = `Any copy on ${unreachable.join(", ")}, which cannot be reached, is erased when that is back.`;
    const back = el("a", { href: "#/calls" }, "Go to the other calls");
    content.replaceChildren(el("div", { class: "narrow" }, card("The call has been erased", unreachable.length > 0 && el("p", {}, later), back)));
    setTimeout(() => back.focus()); // once the dialog has closed
  }

  function showRecording(call) {
    if (!call.recorded) return el("p", { class: "faint unrecorded" }, NOT_RECORDED);
    recording = player(call, signal, talk.highlight);
    return recording.node;
  }

  async function refresh() {
    const call = await api(`calls/${encodeURIComponent(id)}`, { signal }).catch(async (error) => {
      await erasure?.catch(() => {}); // the call is gone some time before its erasure is answered
      if (!erased) throw error;
    });
    if (erased) return false;
    const live = call.state !== "ended";
    const [badge, transfer] = [state(call), live && latestTransfer(call)];
    const title = [call.direction === "outbound" ? "Call to " : "Call from ", el("bdi", {}, farEnd(call))];
    content.hidden = false;
    slots.heading.show([badge.textContent, transfer?.textContent], () => el("div", {}, el("h1", {}, title, " ", badge), transfer));
    slots.actions.show([live, !obstacle(call)], () => (live ? liveActions(call) : eraseButton(call, followErasure)));
    slots.player.show(live, () => !live && showRecording(call));
    controls.show(call);
    talk.show(call, recording?.seek);
    slots.summary.show([call, length(call)], () => summary(call));
    slots.analysis.show(call.analysis_state, () => analysis(call));
    slots.variables.show(call.variables, () => variables(call));
    slots.delays.show([call.turns, call.llm_requests], () => waterfall(call));
    slots.llm.show(call.llm_requests, () => llmRequests(call));
    slots.network.show([call.state, call.codec], () => network(call));
    slots.sip.show(call.sip, () => call.sip.length > 0 && card("SIP", ladder(call.sip)));
    return live || call.analysis_state === "pending";
  }
  return { title: "Call", node: el("div", {}, content), refresh };
}
