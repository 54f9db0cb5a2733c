// A call's transcript. A live one follows its end unless it is scrolled up, and a past one the recording.
import { badge, el, keepingFocus } from "../common/dom.js";
import { farRole } from "../common/endings.js";
import { clock, duration } from "../common/format.js";
import { events } from "./events.js";
import { following } from "./following.js";

const SLOW_S = 2;

function tool(use, live) {
  const running = live && !use.result && use.duration_s == null;
  const outcome = !use.ok && (running ? badge("Running", "warn") : badge(use.result ? "Failed" : "No result", "bad"));
  const took = use.duration_s != null && el("span", { class: "took" }, duration(use.duration_s));
  const title = el("summary", {}, el("code", {}, use.name), took, outcome);
  return el("details", { class: "tool" }, title, el("pre", {}, use.arguments || "{}"), el("pre", {}, use.result));
}

function speaker(call, turn) {
  if (turn.role === "agent") return turn.source === "api" ? "Operator" : "Agent";
  return farRole(call, Date.parse(call.answered_at) + 1000 * turn.start_s);
}

function stamp(seconds, seek) {
  const time = seconds == null ? "" : clock(seconds);
  if (!(seek && time)) return el("span", { class: "stamp" }, time);
  return el("button", { class: "stamp", "aria-label": `Play from ${time}`, onclick: () => seek(seconds) }, time);
}

function items(call, seek) {
  const languages = new Set(call.turns.map((turn) => turn.language).filter(Boolean));
  const showsLanguage = languages.size > 1 || !languages.has("en");

  function said(turn) {
    const text = el("p", { dir: "auto", lang: turn.language }, turn.text, " ",
      showsLanguage && !!turn.language && badge(turn.language), turn.interrupted && badge("interrupted", "warn"),
      turn.cut_off && badge("cut off", "bad"));
    const waited = turn.answer_delay_s ?? turn.delay_s;
    const slow = waited >= SLOW_S && el("span", { class: "note warn" }, `Kept them waiting ${duration(waited)}`);
    const tools = turn.tools.map((use) => tool(use, call.state !== "ended"));
    return el("li", { class: turn.role }, stamp(turn.start_s, seek), el("b", {}, speaker(call, turn)), el("div", {}, tools, text, slow));
  }
  const happened = (event) => el("li", { class: "event" }, stamp(event.start_s, seek), el("div", {}, event.text));

  const lines = [...call.turns];
  for (const event of events(call)) {
    const next = lines.findIndex((each) => each.start_s > event.start_s);
    lines.splice(next < 0 ? lines.length : next, 0, event);
  }
  return lines.map((each) => ({ startS: each.start_s, node: each.role ? said(each) : happened(each) }));
}

export function transcript() {
  const list = el("ol", { class: "transcript" });
  const nothing = el("p", { class: "faint" });
  const node = el("div", { class: "talk" }, list, nothing);
  let [shown, follower] = [[], null];

  // Only lines that have changed are replaced, so that a selection or an opened tool stays.
  function show(call, seek) {
    const [fresh, live] = [items(call, seek), call.state !== "ended"];
    if (live && !follower) node.append((follower = following(list, "What was said")).button);
    keepingFocus(list, () => {
      for (const gone of shown.slice(fresh.length)) gone.node.remove();
      shown = fresh.map((item, index) => update(shown[index], item));
    });
    [list.hidden, nothing.hidden] = [!shown.length, shown.length > 0];
    nothing.textContent = live ? "Nothing has been said yet." : "Nothing was said.";
    follower?.keepUp();
  }

  function update(old, item) {
    item.drawn = item.node.cloneNode(true);
    if (old?.drawn.isEqualNode(item.drawn)) return old;
    const before = old?.node.querySelectorAll("details") ?? [];
    item.node.querySelectorAll("details").forEach((details, index) => (details.open = before[index]?.open));
    if (old) old.node.replaceWith(item.node);
    else list.append(item.node);
    return item;
  }

  function highlight(seconds) {
    const current = shown.findLast(({ startS }) => startS != null && startS <= seconds + 0.25)?.node;
    if (current && !current.ariaCurrent) current.scrollIntoView({ block: "nearest" });
    for (const item of shown) item.node.ariaCurrent = item.node === current ? "true" : null;
  }
  return { node, show, highlight };
}
