// The form that narrows a page to some calls. Its state is in the address, under the API's names.
import { el } from "../common/dom.js";
import { ENDINGS, endingName } from "../common/endings.js";
import { duration } from "../common/format.js";
import { address } from "../common/listing.js";

const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const DATE = /^\d{4}-\d\d-\d\d$/;

const date = () => el("input", { type: "date", min: "2000-01-01", max: "9999-12-30" });
const number = () => el("input", { autocomplete: "off", placeholder: "Any number" });
const choice = (options) => el("select", {}, new Option("Any", ""), options.map(([value, text]) => new Option(text, value)));
const FIELDS = {
  q: ["Words said", () => el("input", { type: "search", placeholder: "Such as: refund late" })],
  since: ["Day", date],
  until: ["Through", date],
  from: ["From", number],
  to: ["To", number],
  agent: ["Agent", () => choice([])],
  end_reason: ["Ending", () => choice(Object.entries(ENDINGS))],
};

// Filters without a field come from links, and are shown as buttons that remove them.
const CHIPS = {
  answered: (value) => (value === "true" ? "Answered" : "Not answered"),
  transferred: (value) => (value === "true" ? "Transferred" : "Not transferred"),
  min_delay_s: (value) => `A reply took ${duration(Number(value))} or more`,
  analysis: (value) => value.replace(":", ": "),
  end_reason: endingName,
  tz: (value) => `Days are those of ${value}`,
};

// The API's parameters for an address. Days are the browser's, unless a link names their time zone.
export function parameters(query) {
  const all = new URLSearchParams([...query].filter(([, value]) => value));
  if (!all.has("tz")) all.set("tz", ZONE);
  return all;
}

function go(place) {
  if (location.hash === place) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = place;
}

function offer(select, value, text = value) {
  if (![...select.options].some((option) => option.value === value)) select.append(new Option(text, value));
}

// `names` are the fields to show. It waits for its button, because a half-typed date can be a valid one.
export function filterForm(page, query, names, verb) {
  const inputs = Object.fromEntries(names.map((name) => [name, Object.assign(FIELDS[name][1](), { id: `filter-${name}` })]));
  const wholeDays = DATE.test(query.get("since")) && DATE.test(query.get("until"));
  const hasField = (name) => names.includes(name) && (wholeDays || inputs[name].type !== "date");
  const others = [...query].filter(([name, value]) => value && !hasField(name) && name !== "cursor" && !(name === "tz" && value === ZONE));

  for (const name of names.filter(hasField)) {
    const value = query.get(name) ?? "";
    if (inputs[name].options) offer(inputs[name], value);
    inputs[name].value = value;
  }
  const { since, until } = inputs;
  if (until.value === since.value) until.value = "";

  function submit(event) {
    event.preventDefault();
    const next = new URLSearchParams(others);
    const days = [since.value, until.value].filter(Boolean).sort();
    for (const name of names) {
      const value = { since: days[0], until: days.at(-1) }[name] ?? inputs[name].value.trim();
      if (value) next.set(name, value);
    }
    if (days.length && !next.has("tz")) next.set("tz", ZONE); // so that a colleague abroad gets the same calls
    go(address(page, next));
  }

  function chip([name, value]) {
    const text = Object.hasOwn(CHIPS, name) ? CHIPS[name](value) : `${name}: ${value}`;
    const rest = [...query].filter(([other, its]) => other !== "cursor" && !(other === name && its === value));
    return el("a", { class: "chip", href: address(page, rest), "aria-label": `Remove the filter ${text}` }, el("bdi", {}, text), " ×");
  }
  const fields = names.map((name) => el("div", { class: name }, el("label", { for: inputs[name].id }, FIELDS[name][0]), inputs[name]));
  const clear = !!location.hash.split("?")[1] && el("a", { href: `#/${page}` }, "Clear");
  const foot = el("div", { class: "foot" }, others.map(chip), clear, el("button", { class: "main", id: "filter-go" }, verb));
  const node = el("form", { class: `card filters of-${page}`, role: "search", onsubmit: submit }, fields, foot);
  return { node, offerAgents: (agents) => agents.forEach(({ name }) => offer(inputs.agent, name)) };
}
