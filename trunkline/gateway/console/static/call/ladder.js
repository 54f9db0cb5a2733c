// A call's SIP messages as arrows between its parties. Each opens to show its text.
import { el } from "../common/dom.js";

function name(message) {
  const first = message.split("\n", 1)[0];
  return first.startsWith("SIP/2.0 ") ? first.slice(8) : first.split(" ", 1)[0];
}

export function ladder(steps) {
  // The first peer stands to our left, and any others to our right.
  const [first, ...others] = new Set(steps.map((step) => step.peer));
  const columns = [first, "Trunkline", ...others];

  function rung(step) {
    const peer = columns.indexOf(step.peer);
    const rightward = (step.direction === "in") === (peer === 0);
    const label = name(step.message) + (step.repeats ? ` ×${step.repeats + 1}` : "");
    const style = { "grid-column": `${2 * Math.min(peer, 1) + 2} / ${2 * Math.max(peer, 1) + 2}` };
    const kind = `arrow ${rightward ? "right" : "left"} ${/^[3-6]\d\d /.test(label) ? "refusal" : ""}`;
    const arrow = el("span", { class: kind, style }, el("span", { class: "clipped" }, label));
    const said = `${label}, ${step.direction === "in" ? "from" : "to"} ${step.peer}`;
    const time = el("span", { class: "stamp" }, `${step.at_s.toFixed(3)} s`);
    const summary = el("summary", { "aria-label": said }, time, el("span", { class: "lanes" }, arrow));
    return el("details", {}, summary, el("pre", {}, step.message));
  }
  const heads = el("div", { class: "heads" }, el("span"), el("div", {}, columns.map((text) => el("b", {}, text))));
  return el("div", { class: "ladder", style: { "--columns": columns.length } }, heads, steps.map(rung));
}
