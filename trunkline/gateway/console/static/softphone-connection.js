// One call's microphone and WebRTC. It reports to `on`, and knows nothing of the page.
import { Problem, ending } from "./softphone-problems.js";
import { Signalling } from "./softphone-signalling.js";

const CONNECT_MS = 12000; // the gateway gives up after 8 s
const ANSWER_MS = 35000; // and after 20 s on the greeting, which follows any lookup
const RECOVER_MS = 30000; // enough for a gateway to be restarted
const RETRY_MS = 500;
const OVERTAKE_MS = 3000; // a balancer may have sent an offer to the gateway that hangs
const STALLED_S = 8; // the gateway says every 2 s that it is alive
const NO_PATH =
  "ICE failed. A firewall may be blocking UDP, or the gateway may need its public address or a TURN server.";

// Why this page cannot call at all, if it cannot.
export function obstacle() {
  if (!window.isSecureContext) {
    return new Problem("insecure", "Browsers allow the microphone only over HTTPS, or on localhost.");
  }
  return window.RTCPeerConnection && navigator.mediaDevices ? null : new Problem("unsupported");
}

export class Connection {
  #on;
  #context;
  #signalling;
  #config;
  #id;
  #microphone;
  #peer;
  #sender;
  #timer;
  #watch;
  #warnings = { network: null, gateway: null, microphone: null };
  #muted = false;
  #answered = false;
  #interrupted = false;
  #rejoining = false;
  #closed = false;

  // `on` has calling(), stream(who, stream), message(message), warning(problem) and ended(status, problem).
  constructor(on, context) {
    this.#on = on;
    this.#context = context;
  }

  async open(getToken, agent) {
    try {
      if (obstacle()) throw obstacle();
      await this.#openMicrophone();
      if (this.#closed) return;
      this.#on.calling();
      this.#signalling = new Signalling(getToken);
      this.#config = await this.#signalling.config();
      if (this.#closed) return;
      this.#use(this.#newPeer());
      const sdp = await this.#describe(this.#peer);
      const answer = await this.#signalling.offer(sdp, agent);
      if (this.#closed) return;
      this.#failAfter(CONNECT_MS, new Problem("noPath", NO_PATH));
      await this.#peer.setRemoteDescription(answer);
    } catch (error) {
      this.#fail(Problem.from(error));
    }
  }

  async reconnectMicrophone() {
    try {
      await this.#openMicrophone();
    } catch (error) {
      this.#warn("microphone", Problem.from(error));
    }
  }

  get microphoneLost() {
    return this.#microphone?.readyState === "ended";
  }

  mute(muted) {
    this.#muted = muted;
    this.#microphone.enabled = !muted;
  }

  press(key) {
    const dtmf = this.#sender.dtmf;
    if (dtmf.canInsertDTMF !== false) dtmf.insertDTMF(dtmf.toneBuffer + key, 100, 70);
  }

  hangUp() {
    this.#end(this.#answered ? "Call ended" : "Call cancelled");
  }

  async #openMicrophone() {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } }).catch((error) => {
      throw Problem.ofMicrophone(error);
    });
    const [track] = stream.getAudioTracks();
    if (this.#closed) return track.stop();
    this.#microphone?.stop();
    this.#microphone = track;
    track.enabled = !this.#muted;
    track.onmute = track.onunmute = () => this.#warn("microphone", track.muted ? new Problem("micMuted") : null);
    track.onended = () => {
      this.#warn("microphone", new Problem("micLost"));
      this.#sender?.replaceTrack(this.#voice());
    };
    track.onmute();
    this.#on.stream("you", stream);
    await this.#sender?.replaceTrack(track);
  }

  // Without a microphone, silence is sent. An ended track sends nothing, and the gateway would hang up.
  #voice() {
    if (!this.microphoneLost) return this.#microphone;
    const silence = new ConstantSourceNode(this.#context, { offset: 0 });
    silence.start();
    return silence.connect(this.#context.createMediaStreamDestination()).stream.getAudioTracks()[0];
  }

  // Its events count only while it is the one in use.
  #newPeer() {
    const peer = new RTCPeerConnection({ ...this.#config, bundlePolicy: "max-bundle" });
    const inUse = (handle) => (event) => peer === this.#peer && !this.#closed && handle(event);
    peer.addTrack(this.#voice(), new MediaStream());
    const data = peer.createDataChannel("transcript");
    data.onmessage = inUse((event) => this.#receive(JSON.parse(event.data)));
    data.onclose = inUse(() => this.#lose());
    peer.ontrack = inUse((event) => this.#on.stream("agent", new MediaStream([event.track])));
    peer.onconnectionstatechange = inUse(() => this.#follow(peer.connectionState));
    return peer;
  }

  #use(peer) {
    this.#peer?.close();
    this.#peer = peer;
    [this.#sender] = peer.getSenders();
  }

  // Returns its offer.
  async #describe(peer) {
    const config = this.#config;
    await peer.setLocalDescription();
    const relayOnly = config.iceTransportPolicy === "relay";
    await gathered(peer, relayOnly ? 8000 : config.iceServers.length ? 2500 : 250, relayOnly);
    return peer.localDescription.sdp;
  }

  #follow(state) {
    if (state === "failed") this.#lose();
    if (state === "disconnected" && this.#answered) this.#lose();
    if (state === "connected") {
      this.#interrupted = false;
      this.#warn("network", null);
      if (this.#answered) clearTimeout(this.#timer);
      else this.#failAfter(ANSWER_MS, new Problem("noAnswer", "The audio connected, but no agent answered."));
    }
  }

  #receive(message) {
    if (message.type === "answered") {
      if (this.#answered) return; // by another gateway
      this.#answered = true;
      this.#id = message.id;
      clearTimeout(this.#timer);
    }
    if (message.reason === "moved") this.#interrupt();
    else if (message.type === "ended") this.#end(...ending(message.reason));
    else if (message.type === "alive") this.#expectLife();
    else this.#on.message(message);
  }

  // It ends nothing: a talk with a person goes on without the gateway's control process. Seconds are
  // counted, so that a page that has itself been held up reads its messages first.
  #expectLife() {
    let silentS = 0;
    clearInterval(this.#watch);
    this.#watch = setInterval(() => {
      if (++silentS !== STALLED_S) return;
      this.#warn("gateway", new Problem("stalled"));
      this.#rejoin();
    }, 1000);
    if (this.#warnings.gateway) this.#warn("gateway", null);
  }

  #warn(source, problem) {
    this.#warnings[source] = problem;
    if (!this.#closed) this.#on.warning(Object.values(this.#warnings).find(Boolean));
  }

  #failAfter(limitMs, problem) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#fail(problem), limitMs);
  }

  #lose() {
    if (!this.#answered) return this.#fail(new Problem("noPath", NO_PATH));
    if (!this.#interrupted) this.#warn("network", new Problem("unsteady"));
    this.#interrupt();
  }

  #interrupt() {
    if (!this.#interrupted) this.#failAfter(RECOVER_MS, new Problem("lost"));
    this.#interrupted = true;
    this.#rejoin();
  }

  // Offers a new connection while the old one is in doubt. That is kept meanwhile, since it may
  // recover: a gateway takes the offer only if the call has lost its own.
  async #rejoin() {
    if (this.#rejoining) return;
    this.#rejoining = true;
    const peer = this.#newPeer();
    try {
      const sdp = await this.#describe(peer);
      let take;
      const taken = new Promise((resolve) => (take = resolve)); // by any of the tries, however late
      while (!this.#closed && (this.#interrupted || this.#warnings.gateway)) {
        const tried = this.#signalling.rejoin(sdp, this.#id).then((answer) => (answer ? take(answer) : sleep(RETRY_MS)));
        const answer = await Promise.race([taken, tried, sleep(OVERTAKE_MS)]);
        if (answer && !this.#closed) return await this.#goOnWith(peer, answer);
      }
    } catch (error) {
      this.#fail(Problem.from(error));
    } finally {
      this.#rejoining = false;
      if (peer !== this.#peer) peer.close();
    }
  }

  async #goOnWith(peer, answer) {
    this.#use(peer);
    this.#failAfter(CONNECT_MS, new Problem("lost"));
    await this.#sender.replaceTrack(this.#voice());
    await peer.setRemoteDescription(answer);
  }

  #fail(problem) {
    this.#end("Call failed", problem);
  }

  async #end(status, problem) {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#timer);
    clearInterval(this.#watch);
    this.#microphone?.stop();
    this.#on.ended(status, problem);
    // A connected call is ended by closing it, and a failure of ICE is the gateway's to record. In
    // any other case the gateway is told first, or it would take the broken handshake for a fault.
    if (!this.#answered && problem?.kind !== "noPath") await this.#signalling?.hangUp();
    this.#peer?.close();
  }
}

function sleep(lengthMs) {
  return new Promise((resolve) => setTimeout(resolve, lengthMs));
}

// A slow server is not waited for, unless its relay is the only way.
export function gathered(peer, limitMs, oneIsEnough) {
  return new Promise((resolve) => {
    setTimeout(resolve, limitMs);
    if (oneIsEnough) peer.onicecandidate = resolve;
    peer.onicegatheringstatechange = () => peer.iceGatheringState === "complete" && resolve();
    peer.onicegatheringstatechange();
  });
}
