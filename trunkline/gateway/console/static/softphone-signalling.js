// One call's HTTP: its token, its offers and its hang-up. Every wait has a limit.
import { Problem } from "./softphone-problems.js";

const ANSWER_MS = 15000;
const OFFER_MS = 30000; // the gateway may have to start its process for browsers
const REJOIN_MS = 60000; // a gateway that has just started may have to wait for its worker
const HANG_UP_MS = 2000;

// The next offer waits for this, or it could find its token still in a call.
let lastHangUp;

export class Signalling {
  #key = crypto.randomUUID();
  #secret = crypto.randomUUID(); // with which only this page can rejoin its call
  #aborter = new AbortController();
  #token;
  #offered = false;

  // `getToken(expired)` gives the call token, or a new one after the gateway has refused that.
  constructor(getToken) {
    this.getToken = getToken;
  }

  async config() {
    this.#token = await this.#askForToken(false);
    return this.#request("config", ANSWER_MS);
  }

  async offer(sdp, agent) {
    await lastHangUp;
    this.#aborter.signal.throwIfAborted();
    this.#offered = true;
    return this.#request("offer", OFFER_MS, { sdp, type: "offer", agent, key: this.#key, rejoin_secret: this.#secret });
  }

  // Gives null until the call's gateway has gone, and another can go on with it.
  rejoin(sdp, id) {
    return this.#request("rejoin", REJOIN_MS, { sdp, type: "offer", id, rejoin_secret: this.#secret }).catch(() => null);
  }

  // Never fails: a gateway that misses it notices the silence.
  async hangUp() {
    this.#aborter.abort();
    if (!this.#offered) return;
    const sent = this.#send("hangup", { key: this.#key }, { keepalive: true });
    await (lastHangUp = inTime(sent, HANG_UP_MS).catch(() => {}));
  }

  async #askForToken(expired) {
    try {
      return await inTime(this.getToken(expired), ANSWER_MS, new Error("The page gave no token in time."));
    } catch (error) {
      throw new Problem("noToken", String(error));
    }
  }

  async #request(route, limitMs, body) {
    const late = new Problem("noAnswer", `The gateway did not answer in ${limitMs / 1000} s.`);
    const attempt = () => inTime(this.#ask(route, body), limitMs, late);
    try {
      return await attempt();
    } catch (problem) {
      const renewed = problem.kind === "expired" && (await this.#askForToken(true));
      if (!renewed || renewed === this.#token) throw problem;
      this.#token = renewed;
      return attempt();
    }
  }

  async #ask(route, body) {
    const response = await this.#send(route, body, { signal: this.#aborter.signal }).catch((error) => {
      throw new Problem("unreachable", String(error));
    });
    const answer = await response.json().catch(() => null);
    if (response.ok && answer) return answer;
    throw Problem.ofResponse(response.status, answer?.detail);
  }

  #send(route, body, options) {
    const headers = this.#token ? { Authorization: `Bearer ${this.#token}` } : {};
    if (body) headers["Content-Type"] = "application/json";
    const url = new URL(`../v1/webrtc/${route}`, import.meta.url);
    return fetch(url, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), ...options });
  }
}

function inTime(wait, limitMs, error) {
  return Promise.race([wait, new Promise((_, reject) => setTimeout(reject, limitMs, error))]);
}
