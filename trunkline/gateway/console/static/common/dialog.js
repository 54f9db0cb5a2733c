// Asks before an action, and shows there why it failed.
import { el } from "./dom.js";
import { notify, problemBox } from "./problems.js";

// `act` does it. `failure` turns its error into what is shown, and may look things up first.
export function ask({ title, fields = [], verb, busy, kind = "main", act, failure }) {
  const problem = problemBox();
  const confirm = el("button", { class: kind }, verb);
  const close = el("button", { type: "button", onclick: () => dialog.close() }, "Close");

  async function submit(event) {
    event.preventDefault();
    if (confirm.ariaDisabled) return;
    [confirm.ariaDisabled, confirm.textContent] = ["true", busy]; // `disabled` would lose the focus
    problem.clear();
    try {
      await act();
      dialog.close();
    } catch (error) {
      const parts = await failure(error);
      if (dialog.open) problem.show(...parts);
      else notify(...parts);
    }
    [confirm.ariaDisabled, confirm.textContent] = [null, verb];
  }
  const form = el("form", { onsubmit: submit }, fields, problem.node, el("div", { class: "buttons" }, close, confirm));
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() }, el("h2", {}, title), form);
  document.body.append(dialog);
  dialog.showModal();
}
