// The buttons that act on a call. Each asks first, in a dialog.
import { api } from "../api.js";
import { ask } from "../common/dialog.js";
import { el } from "../common/dom.js";
import { farEnd, when } from "../common/format.js";
import { explain, unsure } from "../common/problems.js";
import { obstacle } from "../common/progress.js";
import { transfer } from "./transfer.js";

function hangUp(call) {
  ask({
    title: `Hang up on ${farEnd(call)}?`,
    verb: "Hang up",
    busy: "Hanging up…",
    kind: "danger",
    act: () => api(`calls/${call.id}`, { method: "DELETE" }),
    failure: (error) => explain(error, unsure(error, "the call has ended", "The call was not hung up.")),
  });
}

// `follow` is given the promise of the answer, and returns what to wait for.
function erase(call, follow) {
  const warning = `This removes the record, the transcript and any recording of the call of ${when(call.started_at)}. It cannot be undone. Exports, and what other systems were sent, stay.`;
  const causes = {
    404: "It is not there any more, so someone else may have erased it. Reload the page.",
    502: "The gateway that has it cannot be reached. Try again later, or tell your administrator.",
    503: "The gateway's disk refused, and the gateway will keep trying. Tell your administrator.",
  };
  ask({
    title: `Erase the call with ${farEnd(call)}?`,
    fields: el("p", { class: "faint" }, warning),
    verb: "Erase for good",
    busy: "Erasing…",
    kind: "danger",
    act: () => follow(api(`calls/${call.id}/erase`, { method: "POST", limitS: 120 })),
    failure: (error) => explain(error, unsure(error, "the call was erased", "The call was not erased."), causes),
  });
}

export function liveActions(call) {
  return el(
    "span",
    { class: "buttons" },
    el("button", { onclick: () => transfer(call), disabled: !!obstacle(call) && "" }, "Transfer"),
    el("button", { class: "careful", onclick: () => hangUp(call) }, "Hang up"),
  );
}

export const eraseButton = (call, follow) => el("button", { class: "careful", onclick: () => erase(call, follow) }, "Erase");
