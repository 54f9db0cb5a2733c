// Figures of past calls, by day and agent. Each is a link to its calls.
import { api } from "../api.js";
import { card, el, table } from "../common/dom.js";
import { endingName, isFault } from "../common/endings.js";
import { count, duration } from "../common/format.js";
import { address, gaps } from "../common/listing.js";
import { DATE, filterForm, parameters } from "./filters.js";
import { BAD_FILTER } from "./search.js";

const USUAL_DAYS = 7;
const ENDINGS_IN_A_ROW = 3;
const VALUES = { true: "Yes", false: "No", null: "Not known" };

const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
const commonestFirst = (counts) => Object.entries(counts).sort(([, a], [, b]) => b - a);
const dayName = (day) => new Date(`${day}T12:00`).toLocaleDateString([], { weekday: "short", month: "short", day: "numeric", year: "numeric" });

function daysAgo(days) {
  const now = new Date();
  return new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate() - days)).toISOString().slice(0, 10);
}

// The API's filter for a group has moments in UTC. The form shows days, so those are put back.
function inDays(group, asked) {
  const filter = new URLSearchParams(group.filter);
  filter.delete("state");
  filter.set("tz", asked.get("tz"));
  for (const bound of ["since", "until"]) {
    const day = group.day ?? asked.get(bound);
    if (day && DATE.test(asked.get(bound) ?? day)) filter.set(bound, day);
  }
  return { ...group, filter };
}

// `group` is the API's figures of some calls, and `narrower` the filters that pick this figure's.
function callsOf(group, narrower = {}) {
  const query = new URLSearchParams(group.filter);
  for (const [name, value] of Object.entries(narrower)) query[name === "analysis" ? "append" : "set"](name, value);
  return address("calls", query);
}

// Each is a name, a figure, and the address of its calls.
function figures(group) {
  const slower = (seconds) => seconds != null && callsOf(group, { min_delay_s: Math.max(seconds, group.filter.get("min_delay_s")) });
  const { p50_s, p95_s } = group.delay;
  return [
    ["Calls", count(group.calls), callsOf(group)],
    ["Without a transfer", percent(group.handled_share), group.handled > 0 && callsOf(group, { answered: true, transferred: false })],
    ["Transferred", count(group.transferred), group.transferred > 0 && callsOf(group, { transferred: true })],
    ["Reply delay, p50", duration(p50_s), slower(p50_s)],
    ["Reply delay, p95", duration(p95_s), slower(p95_s)],
  ];
}

function tiles(total) {
  const tile = ([name, figure, href]) => el("a", { class: "card tile", href }, el("span", {}, name), el("b", {}, figure));
  return el("div", { class: "tiles" }, figures(total).map(tile));
}

// The first cell of a row narrows the overview to that day or agent.
function breakdown(heading, groups, name) {
  const rows = table([heading, ...figures(groups[0]).map(([title]) => title), "Commonest endings"]);
  function cells(group) {
    const only = el("a", { class: "who", href: callsOf(group).replace("#/calls", "#/overview") }, name(group));
    const ending = ([reason, calls]) => el("a", { class: "note", href: callsOf(group, { end_reason: reason }) }, `${endingName(reason)}: ${count(calls)}`);
    const linked = figures(group).map(([, figure, href]) => el("a", { href }, figure));
    return [only, ...linked, commonestFirst(group.endings).slice(0, ENDINGS_IN_A_ROW).map(ending)];
  }
  rows.show(groups.map((group) => [name(group), cells(group)]));
  return card(`By ${heading.toLowerCase()}`, rows.node);
}

function shares(entries, all) {
  const item = ({ text, calls, href, bad }) =>
    el("li", {}, el("a", { href, class: bad && "bad", style: { "--share": `${(100 * calls) / all}%` } },
      el("span", { class: "clipped", dir: "auto" }, text), el("b", {}, count(calls)), el("span", { class: "faint" }, percent(calls / all))));
  return el("ol", { class: "shares" }, entries.map(item));
}

function endings(total) {
  const entry = ([reason, calls]) => ({ text: endingName(reason), calls, href: callsOf(total, { end_reason: reason }), bad: isFault(reason) });
  return card("Endings", shares(commonestFirst(total.endings).map(entry), total.calls));
}

function analysisField(total, field, { values, mean, distinct }) {
  const entry = ([value, calls]) => ({ text: Object.hasOwn(VALUES, value) ? VALUES[value] : value, calls, href: callsOf(total, { analysis: `${field}:${value}` }) });
  const entries = commonestFirst(values).map(entry);
  const all = (text) => el("a", { class: "note", href: callsOf(total, { analysis: field }) }, text);
  return card(
    `Analysis: ${field}`,
    shares(entries, total.calls),
    mean != null && all(`Mean: ${mean.toLocaleString([], { maximumFractionDigits: 2 })}`),
    distinct > entries.length && all(`The commonest of ${count(distinct)} values`),
  );
}

function report(overview, asked) {
  const [[total], days, agents] = [[overview.total], overview.days, overview.agents].map((groups) => groups.map((group) => inDays(group, asked)));
  if (!total.calls) return [el("p", { class: "card faint" }, "There are no finished calls here. Try other days.")];
  const analysis = Object.entries(total.analysis).map(([field, found]) => analysisField(total, field, found));
  return [
    tiles(total),
    el("div", { class: "panels" }, endings(total), analysis),
    breakdown("Day", days, (group) => dayName(group.day)),
    breakdown("Agent", agents, (group) => group.agent),
  ];
}

export function overviewPage(given, signal) {
  const dated = given.get("since") || given.get("until");
  const query = new URLSearchParams([...given, ...(dated ? [] : [["since", daysAgo(USUAL_DAYS - 1)], ["until", daysAgo(0)]])]);
  const form = filterForm("overview", query, ["since", "until", "agent"], "Show");
  const [missing, body] = [gaps(), el("div", {}, el("p", { class: "faint" }, "Counting…"))];

  async function refresh() {
    const asked = parameters(query);
    const [overview, { agents }] = await Promise.all([api(`overview?${asked}`, { signal, limitS: 120 }), api("agents", { signal })]);
    form.offerAgents([...agents, ...overview.agents.map(({ agent }) => ({ name: agent }))]);
    missing.show(overview);
    body.replaceChildren(...report(overview, asked));
    return false;
  }
  const node = el("div", {}, el("h1", {}, "Overview"), form.node, missing.node, body);
  return { title: "Overview", node, refresh, causes: BAD_FILTER, patienceS: 10 };
}
