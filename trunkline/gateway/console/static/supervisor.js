// Listens to a live call, and takes it over with the microphone. It knows nothing of the page.
import { api } from "./api.js";
import { gathered } from "./softphone-connection.js";
import { Problem } from "./softphone-problems.js";

const OFFER_S = 45; // the gateway may first have to start its process for browsers
const NEWS_MS = 15000;
const NO_PATH = "The call's sound could not be connected. A firewall or a VPN may be blocking UDP to the gateway.";
const LOST = "The connection to the call was lost. Check your network, and listen again.";
const UNHEARD = "Your sound stopped reaching the gateway, so the agent has the call again.";
const NO_MICROPHONE = "The microphone has stopped, so the agent has the call again.";

/**
 * `state` is "idle", "connecting", "listening" or "talking". `onChange(state, problem)` is called at
 * each change, with a sentence to show if a fault was the cause. The async methods reject with an
 * Error whose message can be shown. Call `listen` and `takeOver` from a click, or no sound may play.
 */
export class Supervisor {
  state = "idle";
  muted = false;
  #path;
  #onChange;
  #line = null;
  #microphone = null;

  constructor(callId, onChange) {
    this.#path = `calls/${encodeURIComponent(callId)}/listeners`;
    this.#onChange = onChange;
  }

  /** Plays both sides of the call. It needs no microphone. */
  async listen() {
    if (!this.#line) {
      this.#line = new Line(this.#path, (state, problem) => this.#enter(state, problem));
      this.#enter("connecting");
    }
    await this.#line.opened;
  }

  /** Stops the agent, and lets the caller hear the microphone. */
  async takeOver() {
    if (!window.isSecureContext) throw new Problem("insecure");
    await this.listen();
    const line = this.#line;
    if (!line || this.#microphone) return;
    const microphone = await openMicrophone();
    if (this.#line !== line || this.#microphone) return microphone.stop();
    this.#microphone = microphone;
    this.mute(false);
    microphone.onended = () => this.#loseMicrophone();
    try {
      await line.send(microphone);
      await line.ask("PUT", "talking");
    } catch (error) {
      this.#closeMicrophone();
      if (!(error.status >= 400 && error.status < 500)) this.leave(); // the gateway may have done it
      throw error;
    }
  }

  /** Gives the agent the call again, and goes on listening. */
  async handBack() {
    if (this.state === "talking") await this.#line.ask("DELETE", "listening");
  }

  /** Stops listening. An agent that was stopped has the call again. */
  leave() {
    this.#line?.close();
  }

  mute(muted) {
    this.muted = muted;
    if (this.#microphone) this.#microphone.enabled = !muted;
  }

  #enter(state, problem = "") {
    if (state === "idle") this.#line = null;
    if (state !== "talking") this.#closeMicrophone();
    this.#onChange((this.state = state), problem);
  }

  async #loseMicrophone() {
    await this.handBack().catch(() => this.leave());
    this.#onChange(this.state, NO_MICROPHONE);
  }

  #closeMicrophone() {
    this.#microphone?.stop();
    this.#microphone = null;
    this.#line?.send(null);
  }
}

// One WebRTC connection to a call. The gateway says over it which state we are in.
class Line {
  #path;
  #report;
  #context = new AudioContext();
  #silence = silentTrack(this.#context); // a browser that sends nothing is taken to have gone
  #audio = new Audio(); // a peer's track that an element plays is what the echo canceller removes
  #news = new EventTarget();
  #peer;
  #sender;
  #state = "connecting";

  constructor(path, report) {
    this.#path = path;
    this.#report = report;
    addEventListener("pagehide", this.#leave);
    this.opened = this.#open().catch((error) => {
      if (this.#state === "idle") return;
      this.close();
      throw error;
    });
  }

  async send(microphone) {
    if (this.#state !== "idle") await this.#sender?.replaceTrack(microphone ?? this.#silence).catch(() => {});
  }

  async ask(method, state) {
    await Promise.all([this.#reach(state, LOST), api(`${this.#path}/take-over`, { method })]);
  }

  close(problem = "") {
    if (this.#state === "idle") return;
    removeEventListener("pagehide", this.#leave);
    this.#peer?.close();
    this.#context.close();
    this.#audio.srcObject = null;
    this.#enter("idle", problem);
  }

  #leave = () => this.close();

  async #open() {
    const config = await api("webrtc/config");
    if (this.#state === "idle") return;
    const peer = (this.#peer = new RTCPeerConnection({ ...config, bundlePolicy: "max-bundle" }));
    const lose = () => this.close(this.#state === "connecting" ? NO_PATH : LOST);
    this.#sender = peer.addTrack(this.#silence, new MediaStream());
    const data = peer.createDataChannel("transcript");
    data.onmessage = (event) => this.#receive(JSON.parse(event.data));
    data.onclose = lose;
    peer.onconnectionstatechange = () => peer.connectionState === "failed" && lose();
    peer.ontrack = (event) => {
      this.#audio.srcObject = new MediaStream([event.track]);
      this.#audio.play().catch(() => {}); // it is refused only if we have left meanwhile
    };
    await peer.setLocalDescription();
    const relayOnly = config.iceTransportPolicy === "relay";
    await gathered(peer, relayOnly ? 8000 : config.iceServers.length ? 2500 : 250, relayOnly);
    if (this.#state === "idle") return;
    const body = { type: "offer", sdp: peer.localDescription.sdp };
    const { id, type, sdp } = await api(this.#path, { method: "POST", body, limitS: OFFER_S });
    this.#path += `/${id}`;
    await Promise.all([this.#reach("listening", NO_PATH), peer.setRemoteDescription({ type, sdp })]);
  }

  #receive({ type, state, reason }) {
    if (type === "ended") this.close(reason === "call_ended" ? "" : LOST);
    else if (type === "state" && this.#state !== "idle") this.#enter(state, reason === "lost" ? UNHEARD : "");
  }

  #enter(state, problem) {
    this.#report((this.#state = state), problem);
    this.#news.dispatchEvent(new Event(state));
  }

  // Resolves in that state, or once the line has closed, of which `report` tells.
  #reach(state, failure) {
    return new Promise((resolve, reject) => {
      if (this.#state === "idle") resolve();
      for (const each of [state, "idle"]) this.#news.addEventListener(each, resolve, { once: true });
      setTimeout(reject, NEWS_MS, new Error(failure));
    });
  }
}

async function openMicrophone() {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } }).catch((error) => {
    throw Problem.ofMicrophone(error);
  });
  return stream.getAudioTracks()[0];
}

function silentTrack(context) {
  const silence = new ConstantSourceNode(context, { offset: 0 });
  silence.start();
  return silence.connect(context.createMediaStreamDestination()).stream.getAudioTracks()[0];
}
