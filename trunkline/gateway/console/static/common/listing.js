// What the lists of calls share.
import { el } from "./dom.js";
import { farEnd } from "./format.js";

export const PAGE = { limit: 50, brief: true };

// The address of a page. Empty values are left out.
export function address(page, query) {
  const text = `${new URLSearchParams([...new URLSearchParams(query)].filter(([, value]) => value))}`;
  return `#/${page}${text && "?"}${text}`;
}

export function who(call) {
  const text = (call.direction === "outbound" ? "to " : "") + farEnd(call);
  return el("a", { href: `#/calls/${call.id}`, class: "who", dir: "auto" }, text);
}

// A brief record has one turn.
export const excerpt = (call) => el("span", { class: "clipped", dir: "auto" }, call.turns.at(-1)?.text ?? "");

export function pager(page, query) {
  const at = (cursor) => address(page, { ...Object.fromEntries(query), cursor });
  const older = el("a", { hidden: "" }, "Older");
  const newest = el("a", { href: at(""), hidden: !query.has("cursor") && "" }, "Newest");
  const show = (next) => Object.assign(older, { href: at(next ?? ""), hidden: !next });
  return { node: el("nav", { class: "pager", "aria-label": "More calls" }, newest, older), show };
}

// Says so if calls are missing from a list or an overview.
export function gaps() {
  const node = el("p", { class: "problem", hidden: "" });
  function show({ unreachable = [], indexing }) {
    node.textContent = unreachable.length
      ? `Calls may be missing here, since ${unreachable.join(", ")} cannot be reached. Tell your administrator.`
      : "Older calls may be missing here, since the gateway is still reading them. Look again in a few minutes.";
    node.hidden = !(unreachable.length || indexing);
  }
  return { node, show };
}
