// Streams a call's recording, under a picture of who spoke when.
import { api } from "../api.js";
import { el } from "../common/dom.js";
import { secondsBetween } from "../common/format.js";
import { explain, problemBox } from "../common/problems.js";

const RETRY_MS = 5000;
const FAILED = "The recording cannot be played.";
const GONE = "Its file may have been removed, or be on a gateway that is not running. Reload the page, or ask your administrator.";

// From the transcript, since a waveform would need the whole file.
function spans(call, lengthS) {
  const share = (seconds) => `${(100 * seconds) / lengthS}%`;
  return call.turns
    .filter((turn) => turn.start_s != null && turn.end_s != null)
    .map((turn) => el("span", { class: turn.role, style: { left: share(turn.start_s), width: share(turn.end_s - turn.start_s) } }));
}

// `follow` is told the position as it plays.
export function player(call, signal, follow) {
  const path = `calls/${call.id}/recording`;
  const audio = el("audio", { controls: "", preload: "metadata", "aria-label": "Recording" });
  const needle = el("i");
  const tracks = el("div", { class: "tracks" }, spans(call, secondsBetween(call.answered_at, call.ended_at)), needle);
  const save = el("a", { download: `${call.id}.wav`, hidden: "" }, "Download");
  const problem = problemBox();
  let renewal;
  let trustedUntil = 0; // until then, a failure to play is not for want of a key

  // The URL has a key to this recording alone. The link's is renewed in time, and the player's once it fails.
  async function renew() {
    let waitMs = RETRY_MS;
    try {
      const { key, expires_in_s } = await api(`${path}/key`, { method: "POST", signal });
      waitMs = (1000 * expires_in_s) / 2;
      Object.assign(save, { href: `v1/${path}?partial=true&key=${key}`, hidden: false });
      if (!audio.src || audio.error) {
        trustedUntil = Date.now() + waitMs;
        Object.assign(audio, { src: save.href, currentTime: audio.currentTime });
        problem.clear();
      }
    } catch (error) {
      if (!audio.src || audio.error) problem.show(...explain(error, FAILED));
    }
    clearTimeout(renewal);
    if (!signal.aborted) renewal = setTimeout(renew, waitMs);
  }

  function seek(seconds) {
    audio.currentTime = Math.max(seconds - 0.15, 0);
    audio.play().catch(() => {}); // it has not loaded yet, or was paused at once
  }
  tracks.onclick = (event) => {
    const { left, width } = tracks.getBoundingClientRect();
    if (audio.duration) seek((audio.duration * (event.clientX - left)) / width);
  };
  audio.onloadedmetadata = () => tracks.replaceChildren(...spans(call, audio.duration), needle);
  audio.ontimeupdate = () => {
    needle.style.left = `${(100 * audio.currentTime) / audio.duration}%`;
    follow(audio.currentTime);
  };
  audio.onplay = audio.onpause = () => audio.error || (audio.autoplay = !audio.paused); // to go on with a new key
  audio.onerror = () => (Date.now() < trustedUntil ? problem.show(`${FAILED} ${GONE}`) : renew());
  signal.addEventListener("abort", () => clearTimeout(renewal));
  renew();
  return { node: el("div", { class: "player" }, tracks, el("div", { class: "transport" }, audio, save), problem.node), seek };
}
