// One call's page.
import { actions } from "./actions.js";
import { api } from "./api.js";
import { badge, card, el, facts } from "./dom.js";
import { LINES, clock, farEnd, length, ms, state, when, words } from "./format.js";
import { ladder } from "./ladder.js";
import { player } from "./player.js";

const PARTS = ["wait", "recognition", "brain", "voice", "playout"];
const ONE_WAY = {
  nothing_received: "One-way audio: nothing came from the caller.",
  nothing_delivered: "One-way audio: ours did not reach the caller.",
};

function summary(call) {
  return facts([
    ["Started", when(call.started_at)],
    ["Length", length(call)],
    ["Agent", call.agent],
    ["Line", [LINES[call.line] ?? call.line, call.direction === "outbound" && "outbound", call.trunk].filter(Boolean).join(" · ")],
    ["From", call.from],
    ["To", call.to],
    ["Answered by", call.answered_by],
    ["Keys", call.dtmf],
    ["Ending", call.end_detail],
    ["Before the answer", call.early_media],
    ...call.transfers.map((t) => [`Transfer to ${t.name}`, [words(t.outcome ?? "ringing"), t.detail].filter(Boolean).join(": ")]),
  ]);
}

function variables(call) {
  const given = Object.entries(call.variables ?? {}).filter(([, value]) => value);
  return given.length ? card("Variables", facts(given.map(([name, value]) => [name, el("bdi", {}, value)]))) : null;
}

function analysis(call) {
  if (!call.analysis_state) return null;
  const { summary: text, ...fields } = call.analysis ?? {};
  const shown = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : `${value ?? "Not known"}`);
  return card(
    "Analysis",
    call.analysis_state === "pending" && el("p", { class: "faint" }, "It has not been written yet."),
    text != null && el("p", { dir: "auto" }, text),
    facts(Object.entries(fields).map(([name, value]) => [name, shown(value)])),
    !!call.analysis_error && el("p", { class: "problem" }, call.analysis_error),
  );
}

function tool(use) {
  const title = el("summary", {}, el("code", {}, use.name), !use.ok && badge(use.result ? "Failed" : "No result", "bad"));
  return el("details", { class: "tool" }, title, el("pre", {}, use.arguments || "{}"), el("pre", {}, use.result));
}

function transcript(call, seek) {
  if (!call.turns.length) return el("p", { class: "faint" }, "Nothing was said.");
  const languages = new Set(call.turns.map((turn) => turn.language).filter(Boolean));
  const showsLanguage = languages.size > 1 || !languages.has("en");
  const item = (turn) => {
    const time = turn.start_s == null ? "" : clock(turn.start_s);
    const stamp = seek && time
      ? el("button", { class: "stamp", "aria-label": `Play from ${time}`, onclick: () => seek(turn.start_s) }, time)
      : el("span", { class: "stamp" }, time);
    const text = el("p", { dir: "auto", lang: turn.language }, turn.text, " ",
      showsLanguage && !!turn.language && badge(turn.language), turn.interrupted && badge("interrupted", "warn"),
      turn.cut_off && badge("cut off", "bad"));
    const name = el("b", {}, turn.role === "agent" ? "Agent" : "Caller");
    return el("li", { class: turn.role }, stamp, name, el("div", {}, turn.tools.map(tool), text));
  };
  return el("ol", { class: "transcript" }, call.turns.map(item));
}

function waterfall(call) {
  const timed = call.turns.filter((turn) => turn.delay);
  if (!timed.length) return null;
  const longest = Math.max(...timed.map((turn) => turn.delay_s), 0.001);
  const row = (turn) => {
    const parts = PARTS.map((name) => [name, turn.delay[`${name}_s`]]);
    const bars = parts.map(([name, s]) =>
      el("i", { class: name, title: `${words(name)}: ${ms(s)}`, style: { width: `${(100 * s) / longest}%` } }, s > longest / 9 ? `${Math.round(s * 1000)}` : ""),
    );
    const label = parts.map(([name, s]) => `${name} ${ms(s)}`).join(", ");
    const text = el("span", { class: "clipped", dir: "auto" }, turn.text);
    return el("li", {}, text, el("span", { class: "bars", role: "img", "aria-label": label }, bars), el("b", {}, ms(turn.delay_s)));
  };
  const legend = el("p", { class: "legend" }, PARTS.map((name) => el("span", {}, el("i", { class: name }), words(name))));
  return card("Delay before each reply", legend, el("ol", { class: "waterfall" }, timed.map(row)));
}

function network(call) {
  const { loss, jitter_ms, peer_loss, peer_jitter_ms, round_trip_ms } = call.quality;
  const share = (value) => (value == null ? null : `${(100 * value).toFixed(1)}%`);
  const time = (value) => (value == null ? null : ms(value / 1000));
  const measured = [
    ["Codec", call.codec],
    ["Encryption", call.srtp],
    ["Path", call.ice],
    ["Loss to us", share(loss)],
    ["Jitter to us", time(jitter_ms)],
    ["Loss to them", share(peer_loss)],
    ["Jitter to them", time(peer_jitter_ms)],
    ["Round trip", time(round_trip_ms)],
    ...Object.entries(call.media).map(([name, count]) => [words(name), count.toLocaleString()]),
    ["Worker", call.worker],
    ["Id at the far end", call.remote_id],
  ];
  const warning = call.one_way_audio && el("p", { class: "problem" }, ONE_WAY[call.one_way_audio]);
  return card("Network", warning, facts(measured));
}

export function callPage(id, signal) {
  const slots = Object.fromEntries(["title", "summary", "variables", "analysis", "talk", "delay", "network", "sip"].map((name) => [name, el("div")]));
  const shown = {};

  // A part is drawn again only when its data has changed. What was open or had the focus stays so.
  function update(name, data, draw) {
    if (shown[name] === (shown[name] = JSON.stringify(data))) return;
    const before = slots[name].querySelectorAll("details");
    const focused = document.activeElement;
    slots[name].replaceChildren(draw() ?? "");
    slots[name].querySelectorAll("details").forEach((details, index) => {
      details.open = before[index]?.open;
      if (before[index]?.contains(focused)) details.firstChild.focus({ preventScroll: true });
    });
  }

  function talk(call) {
    const audio = call.recorded && call.state === "ended" && player(call, signal, (now) => follow(now));
    const list = transcript(call, audio && audio.seek);
    const follow = (now) => {
      const current = call.turns.findLastIndex((turn) => turn.start_s != null && turn.start_s <= now + 0.25);
      [...list.children].forEach((item, index) => {
        if (index === current && !item.ariaCurrent) item.scrollIntoView({ block: "nearest" });
        item.ariaCurrent = index === current ? "true" : null;
      });
    };
    const none = !call.recorded && el("p", { class: "faint" }, "There is no recording. An agent makes them with record = true.");
    return card("Conversation", audio && audio.node, list, none);
  }

  async function refresh() {
    const call = await api(`calls/${encodeURIComponent(id)}`, { signal });
    const live = call.state !== "ended";
    update("title", [call.state, call.turns.at(-1)?.agent], () =>
      el("div", { class: "title" }, el("h1", {}, call.direction === "outbound" ? "Call to " : "Call from ", el("bdi", {}, farEnd(call)), " ", state(call)), live && actions(call)),
    );
    update("summary", [call, length(call)], () => el("section", { class: "card" }, summary(call)));
    update("variables", call.variables ?? null, () => variables(call));
    update("analysis", call.analysis_state ?? null, () => analysis(call));
    update("talk", [call.turns, live], () => talk(call));
    update("delay", call.turns, () => waterfall(call));
    update("network", [call.state, call.codec], () => network(call));
    update("sip", call.sip, () => (call.sip.length ? card("SIP", ladder(call.sip)) : null));
    return live || call.analysis_state === "pending";
  }
  return { title: "Call", node: el("div", {}, Object.values(slots)), refresh };
}
