// Plays a call's recording, under a picture of its two tracks.
import { send } from "./api.js";
import { el } from "./dom.js";

const WAV_HEADER = 44;
const BARS = 400;

function picture(buffer) {
  const samples = new Int16Array(buffer, WAV_HEADER, (buffer.byteLength - WAV_HEADER) >> 1);
  const frames = samples.length >> 1;
  const make = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const name in attributes) node.setAttribute(name, attributes[name]);
    return node;
  };
  const svg = make("svg", { viewBox: `0 0 ${BARS} 80`, preserveAspectRatio: "none", "aria-hidden": "true" });
  ["caller", "agent"].forEach((role, side) => {
    let d = "";
    for (let bar = 0; bar < BARS; bar++) {
      let peak = 0;
      const end = ((bar + 1) * frames) / BARS;
      for (let n = Math.floor((bar * frames) / BARS); n < end; n++) peak = Math.max(peak, Math.abs(samples[2 * n + side]));
      const half = 0.4 + 18 * Math.sqrt(peak / 32768);
      d += `M${bar + 0.5} ${20 + 40 * side - half}v${2 * half}`;
    }
    svg.append(make("path", { class: role, d }));
  });
  return svg;
}

// `follow` is told the position as it plays.
export function player(call, signal, follow) {
  const audio = el("audio", { controls: "", "aria-label": "Recording" });
  const needle = el("i");
  const tracks = el("div", { class: "tracks" }, needle);
  const save = el("a", { download: `${call.id}.wav`, hidden: "" }, "Download");
  const node = el("div", { class: "player" }, tracks, el("div", { class: "transport" }, audio, save));

  function seek(seconds) {
    audio.currentTime = Math.max(seconds - 0.15, 0);
    audio.play().catch(() => {}); // it has not loaded yet, or was paused at once
  }
  tracks.onclick = (event) => {
    const { left, width } = tracks.getBoundingClientRect();
    if (audio.duration) seek((audio.duration * (event.clientX - left)) / width);
  };
  audio.ontimeupdate = () => {
    needle.style.left = `${(100 * audio.currentTime) / audio.duration}%`;
    follow(audio.currentTime);
  };

  async function load() {
    const blob = await (await send(`calls/${call.id}/recording?partial=true`, { signal })).blob();
    audio.src = save.href = URL.createObjectURL(blob);
    signal.addEventListener("abort", () => URL.revokeObjectURL(audio.src));
    save.hidden = false;
    tracks.prepend(picture(await blob.arrayBuffer()));
  }
  load().catch((error) => node.replaceChildren(el("p", { class: "faint" }, error.message)));
  return { node, seek };
}
