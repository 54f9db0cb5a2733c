// Says what went wrong, and what to do about it, in a supervisor's words.
import { el } from "./dom.js";

const ADMIN = "If it goes on, tell your administrator.";
const USUAL = {
  0: `The gateway is not answering. Check your connection, and try again. ${ADMIN}`,
  401: "You have been signed out. Reload the page, and sign in again.",
  403: "The gateway does not allow it from this browser or address. Ask your administrator for access.",
  404: "The call is not there. It may have been erased, or the link is incomplete. Look for it under Calls.",
  409: "The call has changed in the meantime. Look at its state, and try again.",
  422: "The gateway did not accept what was entered. Correct it, and try again.",
  429: "The gateway has too much waiting. Try again in a moment.",
  502: `The gateway that has the call cannot be reached. Try again in a moment. ${ADMIN}`,
};
const OTHER = `The gateway has a fault. Try again in a moment. ${ADMIN}`;

// `what` is what did not happen, and `causes` has better words for some of the HTTP statuses.
// The gateway's own text is folded away, for the supervisor to pass on.
export function explain(error, what, causes = {}) {
  if (error.status == null) return [`${what} ${error.message}`];
  const cause = causes[error.status] ?? USUAL[error.status] ?? OTHER;
  const details = error.status > 0 && el("details", {}, el("summary", {}, "For your administrator"), error.message);
  return [`${what} ${cause}`, details].filter(Boolean);
}

// An action that got no answer may have been done all the same.
export const unsure = (error, doubt, certainty) => (error.status === 0 ? `It is not known whether ${doubt}.` : certainty);

// A box for one problem at a time. Showing the same one again changes nothing, so it is read out once.
export function problemBox(node = el("div", { class: "problem", role: "alert", hidden: "" })) {
  function show(...parts) {
    const fresh = el("div", {}, parts);
    if (fresh.textContent !== node.textContent) node.replaceChildren(...fresh.childNodes);
    node.hidden = !parts.length;
  }
  return { node, show, clear: () => show() };
}

// For the failure of an action whose own place on the page has gone. It stays until it is dismissed.
export function notify(...parts) {
  const dismiss = el("button", { onclick: () => notice.remove() }, "Dismiss");
  const notice = el("div", { class: "problem", role: "alert" }, el("div", {}, parts), dismiss);
  document.querySelector("#notices").append(notice);
}
