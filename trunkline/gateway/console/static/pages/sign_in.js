// Asks for the API's token.
import { token } from "../api.js";
import { card, el } from "../common/dom.js";

export function signInForm(then) {
  const field = el("input", { type: "password", autocomplete: "current-password", required: "", pattern: "[ -~]+" });
  function submit(event) {
    event.preventDefault();
    token.set(field.value.trim());
    then();
  }
  const form = el("form", { onsubmit: submit }, el("label", {}, "Token", field), el("button", { class: "main" }, "Sign in"));
  const hint = el("p", { class: "faint" }, "Your administrator has it. It is the value of the variable that http.token_env names.");
  return el("div", { class: "narrow" }, card("This gateway needs its token", hint, form));
}
