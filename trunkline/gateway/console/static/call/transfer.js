// The dialog that transfers a live call.
import { api } from "../api.js";
import { ask } from "../common/dialog.js";
import { el } from "../common/dom.js";
import { farEnd } from "../common/format.js";
import { explain } from "../common/problems.js";
import { obstacle } from "../common/progress.js";

const LIMIT_S = 900;
const ELSEWHERE = "Try again later, or choose another place.";
const OUTCOMES = {
  busy: `Their line is busy. ${ELSEWHERE}`,
  no_answer: `Nobody answered. ${ELSEWHERE}`,
  rejected: `They declined the call. ${ELSEWHERE}`,
  machine: `Their voicemail answered. ${ELSEWHERE}`,
  closed: `That place is closed now. ${ELSEWHERE}`,
  unconfirmed: `It was never confirmed that they took the call. ${ELSEWHERE}`,
};
const UNREACHABLE = "They could not be reached. Check the number, or choose another place.";
const CAUSES = {
  403: "That number may not be dialled from here. Choose another, or ask your administrator to allow it.",
  422: "That is not a place, a phone number or a SIP address. Check how it is written, and try again.",
};

// The record says why a transfer was refused. `before` is the call as it was when it was asked for.
function whyRefused(call, before) {
  const tried = call.transfers.length > before.transfers.length;
  return obstacle(call) ?? (tried ? (OUTCOMES[call.transfers.at(-1).outcome] ?? UNREACHABLE) : null);
}

// The places of the agent that has the call now, which after a hand-over is not its first.
async function places(id) {
  const [{ agents }, call] = await Promise.all([api("agents"), api(`calls/${id}`)]);
  const present = call.turns.findLast((turn) => turn.agent)?.agent ?? call.agent;
  return agents.find((agent) => agent.name === present)?.transfers ?? [];
}

export function transfer(call) {
  const path = `calls/${call.id}`;
  const to = el("input", { required: "", autocomplete: "off", maxlength: 400, placeholder: "A number, or sip:name@host" });
  const choices = el("div", { class: "choices", hidden: "" });
  const summary = el("input", { maxlength: 1000, placeholder: "Optional" });
  let before;

  function offer(names) {
    if (!to.value) to.value = names[0] ?? "";
    choices.append(...names.map((name) => el("button", { type: "button", onclick: () => (to.value = name) }, name)));
    choices.hidden = names.length < 2;
  }

  async function act() {
    const body = { to: to.value.trim(), ...(summary.value && { summary: summary.value, warm: true }) };
    before = await api(path);
    await api(`${path}/transfer`, { method: "POST", body, limitS: LIMIT_S });
  }

  async function failure(error) {
    if (error.status === 0) return explain(error, `It is not known whether ${farEnd(call)} was transferred.`);
    const now = error.status === 409 && (await api(path).catch(() => null));
    return explain(error, `${farEnd(call)} was not transferred.`, { ...CAUSES, 409: now ? whyRefused(now, before) : null });
  }
  const fields = [el("label", {}, "To", to), choices, el("label", {}, "Tell them first", summary)];
  ask({ title: `Transfer ${farEnd(call)}`, fields, verb: "Transfer", busy: "Transferring…", act, failure });
  places(call.id).then(offer, () => {}); // a number can be typed without them
}
