// The softphone's view: one custom element, for the console and for other sites' pages.
// It is a classic script, so that a plain tag embeds it and the element exists right after that tag.
(() => {
  "use strict";
  const script = document.currentScript;
  const gateway = new URL(".", script.src);
  const DOUBLE_CLICK_MS = 500;
  const SLOW_S = 1.5;
  const KEYS = "123456789*0#";
  const KEY_NAMES = { "*": "star", "#": "hash" };
  const NOT_LOADED = { message: "The phone could not be loaded. Check your connection, and reload the page." };

  const loading = import(new URL("static/softphone-connection.js", gateway)).catch(() => null);

  function el(tag, attributes, ...children) {
    const node = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
  }

  class Phone extends HTMLElement {
    getToken = async () => "";

    constructor() {
      super();
      const meter = (label) => {
        const bar = el("i", {});
        return { bar, node: el("div", { class: "meter" }, label, el("span", {}, bar)) };
      };
      this.meters = { you: meter("You"), agent: meter("Agent") };
      this.status = el("p", { class: "status", role: "status" }, "Ready");
      this.clock = el("span", { class: "clock" });
      this.choice = el("select", {});
      this.chooser = el("label", { hidden: "" }, "Agent", this.choice);
      this.callButton = el("button", { class: "call" }, "Call");
      this.muteButton = el("button", { "aria-pressed": "false" }, "Mute");
      this.reconnectButton = el("button", { hidden: "" }, "Reconnect");
      this.digits = el("p", { class: "digits", role: "log", "aria-label": "Keys pressed" });
      this.keys = [...KEYS].map((key) => el("button", { "aria-label": KEY_NAMES[key] ?? key }, key));
      this.problem = el("div", { class: "problem", role: "alert", hidden: "" });
      this.turns = el("ol", { "aria-label": "Transcript", "aria-live": "polite", tabindex: "0" });
      new ResizeObserver(() => (this.turns.scrollTop = this.turns.scrollHeight)).observe(this.turns);
      this.audio = new Audio();

      const sheet = el("link", { rel: "stylesheet", href: new URL("static/softphone.css", gateway) });
      const controls = el(
        "div",
        { class: "controls" },
        el("header", {}, this.status, this.clock),
        this.chooser,
        el("div", { class: "actions" }, this.callButton, this.muteButton),
        this.problem,
        this.reconnectButton,
        el("div", { class: "meters", "aria-hidden": "true" }, this.meters.you.node, this.meters.agent.node),
      );
      const keypad = el("div", { class: "keypad", role: "group", "aria-label": "Keypad" }, this.digits, ...this.keys);
      const body = el("section", { "aria-label": "Phone", hidden: "" }, controls, keypad, this.turns);
      sheet.onload = sheet.onerror = () => (body.hidden = false);
      this.attachShadow({ mode: "open" }).append(sheet, body);

      this.callButton.onclick = (event) => {
        if (event.detail > 1 || this.callButton.ariaDisabled) return;
        if (this.state === "idle") this.call();
        else this.hangUp();
      };
      this.callButton.onkeydown = (event) => {
        if (event.repeat && event.key === "Enter") event.preventDefault();
      };
      this.reconnectButton.onclick = () => this.connection.reconnectMicrophone();
      this.muteButton.onclick = () => this.mute(!this.muted);
      for (const button of this.keys) button.onclick = () => this.press(button.textContent);
      body.onkeydown = (event) => {
        const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
        if (plain && KEYS.includes(event.key)) this.press(event.key);
      };
      addEventListener("pagehide", () => this.hangUp());
      this.show("idle");
      loading.then((module) => this.complain(module ? module.obstacle() : NOT_LOADED));
    }

    disconnectedCallback() {
      this.hangUp();
    }

    set agents(names) {
      this.choice.replaceChildren(...names.map((name) => new Option(name, name)));
      this.chooser.hidden = !names.length;
    }

    async call() {
      this.complain(null);
      this.turns.replaceChildren();
      this.digits.textContent = this.clock.textContent = "";
      this.status.textContent = "Waiting for the microphone…";
      const context = (this.context = new AudioContext());
      this.show("calling");
      const module = await loading;
      if (context !== this.context) return; // it was cancelled meanwhile
      if (!module) return this.end("Call failed", NOT_LOADED);
      const on = {
        calling: () => (this.status.textContent = "Calling…"),
        stream: (who, stream) => this.listen(who, stream),
        message: (message) => this.receive(message),
        warning: (problem) => this.complain(problem),
        ended: (status, problem) => this.end(status, problem),
      };
      this.connection = new module.Connection(on, context);
      this.draw(context);
      await this.connection.open((expired) => this.token(expired), this.choice.value || undefined);
    }

    // When the gateway has refused a token, the page may answer `token-expired` with a new one.
    async token(expired) {
      let renewed;
      const detail = { renew: (token) => (renewed = token) };
      if (expired) this.dispatchEvent(new CustomEvent("token-expired", { bubbles: true, detail }));
      return renewed ?? this.getToken(expired);
    }

    hangUp() {
      if (this.connection) this.connection.hangUp();
      else if (this.state !== "idle") this.end("Call cancelled");
    }

    end(status, problem) {
      this.mute(false);
      this.context.close();
      this.connection = this.context = this.audio.srcObject = null;
      for (const meter of Object.values(this.meters)) meter.analyser = null;
      this.status.textContent = status;
      this.complain(problem);
      const focused = this.shadowRoot.activeElement;
      this.show("idle");
      if (focused?.disabled) this.callButton.focus();
    }

    receive(message) {
      if (message.type === "answered") {
        this.answeredAt = performance.now();
        this.status.textContent = "Connected";
        this.show("live");
        this.dispatchEvent(new CustomEvent("answered", { detail: { id: message.id } }));
      } else if (message.type === "turn") {
        this.showTurn(message);
      } else if (message.type === "dtmf") {
        this.digits.textContent = message.digits;
      }
    }

    showTurn({ index, role, text, delay_s, interrupted }) {
      const list = this.turns;
      const following = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
      const notes = el("small", {}, role === "agent" ? "Agent" : "You");
      if (delay_s !== null) {
        const kind = delay_s > SLOW_S ? "delay slow" : "delay";
        notes.append(el("span", { class: kind }, `replied in ${Math.round(delay_s * 1000)} ms`));
      }
      if (interrupted) notes.append(el("span", {}, "interrupted"));
      const item = el("li", { class: role }, notes, el("p", { dir: "auto" }, text));
      if (list.children[index]) list.children[index].replaceWith(item);
      else list.append(item);
      if (following) list.scrollTop = list.scrollHeight;
    }

    listen(who, stream) {
      this.meters[who].analyser = this.context.createAnalyser();
      this.context.createMediaStreamSource(stream).connect(this.meters[who].analyser);
      if (who === "agent") {
        this.audio.srcObject = stream;
        this.audio.play().catch(() => {}); // it is refused only if the call has ended meanwhile
      }
    }

    draw(context) {
      const samples = new Float32Array(1024);
      for (const meter of Object.values(this.meters)) {
        meter.analyser?.getFloatTimeDomainData(samples);
        const power = meter.analyser ? samples.reduce((sum, x) => sum + x * x, 0) / samples.length : 0;
        const level = Math.max(0, Math.min(1, 1 + (10 * Math.log10(power) + 10) / 50));
        meter.bar.style.transform = `scaleX(${level})`;
      }
      if (this.state === "live") {
        const s = Math.floor((performance.now() - this.answeredAt) / 1000);
        this.clock.textContent = `${Math.floor(s / 60)}:${String(s % 60).padStart(2, "0")}`;
      }
      if (context === this.context) setTimeout(() => this.draw(context), 60);
    }

    mute(muted) {
      if (this.state === "live") this.connection.mute(muted);
      this.muteButton.setAttribute("aria-pressed", (this.muted = muted));
    }

    press(key) {
      if (this.state !== "live") return;
      this.connection.press(key);
      this.keys[KEYS.indexOf(key)].animate({ opacity: [0.3, 1] }, 250);
    }

    complain(problem) {
      const { message = "", detail } = problem ?? {};
      const more = detail ? el("details", {}, el("summary", {}, "Details"), detail) : "";
      this.problem.replaceChildren(message, more);
      this.problem.hidden = !problem;
      const lost = this.connection?.microphoneLost;
      if (!lost && this.reconnectButton.matches(":focus")) this.callButton.focus();
      this.reconnectButton.hidden = !lost;
    }

    // A press that comes just after Call and Hang up have changed places was meant for the other one.
    settle() {
      clearTimeout(this.settling);
      this.callButton.ariaDisabled = "true";
      this.settling = setTimeout(() => (this.callButton.ariaDisabled = null), DOUBLE_CLICK_MS);
    }

    show(state) {
      if (this.state && state !== "live") this.settle();
      this.state = this.status.dataset.state = state;
      this.toggleAttribute("data-in-call", state !== "idle");
      this.callButton.textContent = state === "idle" ? "Call" : "Hang up";
      this.callButton.classList.toggle("end", state !== "idle");
      this.choice.disabled = state !== "idle";
      for (const button of [this.muteButton, ...this.keys]) button.disabled = state !== "live";
    }
  }

  async function tokenFrom(url) {
    const response = await fetch(url, { method: "POST" });
    const answer = response.ok ? await response.json() : {};
    if (!answer.token) throw new Error(`${url} answered ${response.status}, with no token.`);
    return answer.token;
  }

  if (!customElements.get("trunkline-phone")) customElements.define("trunkline-phone", Phone);
  const tag = script.dataset; // read at each call, since the page may change it
  if (tag.token || tag.tokenUrl) {
    const phone = document.createElement("trunkline-phone");
    phone.getToken = (expired) => (tag.tokenUrl && (expired || !tag.token) ? tokenFrom(tag.tokenUrl) : tag.token);
    if (document.body?.contains(script)) script.after(phone);
    else if (document.body) document.body.append(phone);
    else addEventListener("DOMContentLoaded", () => document.body.append(phone));
  }
})();
