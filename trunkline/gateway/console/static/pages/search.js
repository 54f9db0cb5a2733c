// Past calls: a search, and its export.
import { api } from "../api.js";
import { el, table } from "../common/dom.js";
import { ending } from "../common/endings.js";
import { length, line, when } from "../common/format.js";
import { PAGE, excerpt, gaps, pager, who } from "../common/listing.js";
import { explain, notify, problemBox } from "../common/problems.js";
import { filterForm, parameters } from "./filters.js";

const EXPORT_LIMIT_S = 3600;
const CUT_SHORT = /\r\n"?INCOMPLETE: [^\r\n]*\r\n$/; // the last row of an export that had to stop
const LACKS_CALLS = "The file that was saved lacks the older calls, which could not be read just now. Export again later.";
export const BAD_FILTER = { 422: "One of its filters is not understood. Correct it, or press Clear." };

// An export goes on when its page is left.
function exporter(filters) {
  const problem = problemBox();
  const button = el("button", { onclick: () => save(false) }, "Export CSV");
  const report = (...parts) => (button.isConnected ? problem.show(...parts) : notify(...parts));

  async function save(partial) {
    if (button.ariaDisabled) return;
    [button.ariaDisabled, button.textContent] = ["true", "Exporting…"];
    problem.clear();
    try {
      const query = new URLSearchParams([...filters, ["format", "csv"], ["partial", partial]]);
      const file = await api(`calls?${query}`, { limitS: EXPORT_LIMIT_S, read: (response) => response.blob() });
      const link = el("a", { href: URL.createObjectURL(file), download: "calls.csv" });
      link.click();
      URL.revokeObjectURL(link.href);
      if (CUT_SHORT.test(await file.slice(-10000).text())) report(LACKS_CALLS);
    } catch (error) {
      const anyway = error.status === 503 && !partial ? [el("button", { onclick: () => save(true) }, "Export what there is")] : [];
      const causes = { ...BAD_FILTER, 503: "Some calls cannot be read just now, and would be missing. Try again later." };
      report(...explain(error, "Nothing was exported.", causes), ...anyway);
    }
    [button.ariaDisabled, button.textContent] = [null, "Export CSV"];
  }
  return { button, problem: problem.node };
}

export function searchPage(query, signal) {
  const form = filterForm("calls", query, ["q", "since", "until", "from", "to", "agent", "end_reason"], "Search");
  const filters = parameters(query);
  for (const name of ["cursor", "limit", "brief", "format", "partial"]) filters.delete(name);
  filters.set("state", "ended");
  const wanted = new URLSearchParams([...filters, ...Object.entries(PAGE)]);
  if (query.get("cursor")) wanted.set("cursor", query.get("cursor"));

  const byWords = filters.has("q");
  const empty = query.size ? "No call matches. Try fewer filters, or other days." : "There are no calls here yet.";
  const calls = table(["Who", "Started", "Agent", byWords ? "Said" : "Line", "Length", "Ending"], empty);
  const row = (call) => [call.id, [who(call), when(call.started_at), call.agent, byWords ? excerpt(call) : line(call), length(call), ending(call)]];
  const [more, missing, csv] = [pager("calls", query), gaps(), exporter(filters)];
  let agents;

  async function refresh() {
    const found = await api(`calls?${wanted}`, { signal });
    calls.show(found.calls.map(row));
    more.show(found.next);
    missing.show(found);
    form.offerAgents((agents ??= (await api("agents", { signal })).agents));
    return !query.size || found.indexing;
  }
  const title = el("div", { class: "title" }, el("h1", {}, "Calls"), csv.button);
  const results = el("section", { class: "card results" }, missing.node, calls.node, more.node);
  return { title: "Calls", node: el("div", {}, title, csv.problem, form.node, results), refresh, causes: BAD_FILTER };
}
