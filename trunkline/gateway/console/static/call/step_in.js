// The controls with which a supervisor listens to a live call, takes it over, or has words said.
import { api } from "../api.js";
import { el, slot } from "../common/dom.js";
import { explain, notify, problemBox, unsure } from "../common/problems.js";
import { obstacle, takenOver } from "../common/progress.js";
import { Supervisor } from "../supervisor.js";

const SAY_LIMIT_S = 600;
const STATES = {
  idle: "Nobody on the call hears you until you take over.",
  connecting: "Connecting…",
  listening: "You are listening. They cannot hear you.",
  talking: "You have the call, and the agent is silent. Leaving this page hands it back.",
};

const SAY_CAUSES = {
  409: "The agent may be taking secret digits or hanging up, or have a voice that cannot read text. Wait a moment, or take over.",
  422: "There is no word in them that can be spoken. Correct them, and try again.",
  429: "Other words are waiting to be said. Try again once they have been.",
};
const LINE_CAUSES = {
  404: "You are no longer connected to the call. Press Listen, and try again.",
  409: "The agent may be opening the call, taking secret digits or hanging up. Try again in a moment.",
  429: "Too many are listening to this call. Ask a colleague to stop.",
};

// Why nobody can speak for the agent just now, or null.
function whyBlocked(call) {
  return obstacle(call) ?? (takenOver(call) ? "A supervisor has taken the call over. Wait until it is handed back." : null);
}

async function failure(error, id, what, causes) {
  const call = error.status === 409 && (await api(`calls/${id}`).catch(() => null));
  return explain(error, what, { ...causes, 409: (call && whyBlocked(call)) || causes[409] });
}

function sayForm(id, problem) {
  const text = el("input", { required: "", maxlength: 1000, autocomplete: "off", "aria-label": "Words to say", placeholder: "Words to say to them" });
  const say = el("button", {}, "Say");

  async function submit(event) {
    event.preventDefault();
    if (text.readOnly) return;
    [text.readOnly, say.ariaDisabled, say.textContent] = [true, "true", "Saying…"];
    problem.clear();
    try {
      const { interrupted } = await api(`calls/${id}/say`, { method: "POST", body: { text: text.value }, limitS: SAY_LIMIT_S });
      if (interrupted) problem.show("Your words were interrupted. The transcript shows how much was heard. Say them again if need be.");
      else text.value = "";
    } catch (error) {
      problem.show(...(await failure(error, id, unsure(error, "your words were said", "Your words were not said."), SAY_CAUSES)));
    }
    [text.readOnly, say.ariaDisabled, say.textContent] = [false, null, "Say"];
  }
  return el("form", { class: "say", onsubmit: submit }, text, say);
}

export function stepIn(id, signal) {
  const box = problemBox();
  // These controls go when the call ends, which may be what went wrong.
  const problem = { clear: box.clear, show: (...parts) => (node.checkVisibility() ? box.show(...parts) : notify(...parts)) };
  const [status, buttons, form] = [el("p", { class: "faint", "aria-live": "polite" }), slot(), sayForm(id, problem)];
  const node = el("div", { class: "step-in", hidden: "" }, el("div", { class: "controls" }, status, buttons.node), form, box.node);
  const supervisor = new Supervisor(id, (_, trouble) => {
    if (trouble) problem.show(trouble);
    draw();
  });
  let call;

  function button(label, act, what, properties = {}) {
    async function onclick(event) {
      if (event.detail > 1) return; // a double click's second half would land on the button that undoes it
      problem.clear();
      try {
        await act();
      } catch (error) {
        if (!signal.aborted) problem.show(...(await failure(error, id, what, LINE_CAUSES)));
      }
      draw();
    }
    return el("button", { onclick, ...properties }, label);
  }

  function controls(state, muted, blocked) {
    if (state === "talking") {
      return [
        button(muted ? "Unmute" : "Mute", () => supervisor.mute(!muted)),
        button("Hand back", () => supervisor.handBack(), "The call was not handed back.", { class: "main" }),
      ];
    }
    return [
      state === "idle"
        ? button("Listen", () => supervisor.listen(), "You cannot listen.")
        : button("Stop listening", () => supervisor.leave()),
      button("Take over", () => supervisor.takeOver(), "You have not taken over.", { disabled: blocked && "" }),
    ];
  }

  function draw() {
    const { state, muted } = supervisor;
    const blocked = Boolean(whyBlocked(call));
    const text = state === "talking" && muted ? "You have the call, but you are muted." : STATES[state];
    if (status.textContent !== text) status.textContent = text;
    [node.hidden, node.dataset.state, form.hidden] = [call.state !== "active", state, blocked || state === "talking"];
    buttons.show([state, muted, blocked], () => el("span", { class: "buttons" }, controls(state, muted, blocked)));
  }

  function show(latest) {
    call = latest;
    draw();
  }
  signal.addEventListener("abort", () => call && supervisor.leave());
  return { node, show };
}
