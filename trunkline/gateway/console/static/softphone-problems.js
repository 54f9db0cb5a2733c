// What the softphone tells a visitor when something fails: what happened, and what to do.

const LATER = "Please try again in a few minutes.";
const OWNER = "Please tell the site's owner.";
const AGAIN = "Please call again.";

const WORDS = {
  insecure: "This page cannot use the microphone, since it is not secure. Open it with https://.",
  unsupported: "This browser cannot make calls. Try a recent Firefox or Chrome.",
  micBlocked: "The microphone is blocked. Allow it for this page, beside the address bar, and try again.",
  micMissing: "No microphone was found. Connect one, and try again.",
  micBusy: "The microphone cannot be opened. Close any other program that uses it, and try again.",
  micLost: "The microphone has stopped, so you cannot be heard. Check that it is connected and allowed, then press Reconnect.",
  micMuted: "Your device has muted the microphone, so you cannot be heard. Unmute it there.",
  noToken: "This site could not set up the call. Reload the page, and try again.",
  expired: "This page has been open too long to call from. Reload it, and call again.",
  inCall: "You are in a call already, perhaps in another tab. End that one, and call again.",
  notSetUp: `Calling is not set up correctly on this site. ${OWNER}`,
  unreachable: "The phone service cannot be reached. Check your connection, and call again.",
  noAnswer: `The phone service does not answer. ${LATER}`,
  unavailable: `Nobody can take your call right now. ${LATER}`,
  noPath: "The sound could not be connected. Your network may block calls: try another one, or turn off any VPN.",
  unsteady: "The connection has been interrupted. Stay on the line while it is restored, or call again.",
  stalled: "The phone service has stopped answering. Stay on the line, or hang up and call again.",
  lost: "The connection was lost. Check your network, and call again.",
  ourFault: `The call was cut off by a fault on our side. ${AGAIN}`,
  unheard: "The agent could not hear you. Check your microphone, and call again.",
  notUnderstood: "The agent could not understand you. Try again from a quieter place.",
  tooLong: "The call reached its time limit. Call again to go on.",
  unexpected: "Something went wrong in the phone. Reload the page, and try again.",
};

const MICROPHONE = { NotAllowedError: "micBlocked", SecurityError: "micBlocked", NotFoundError: "micMissing" };
const STATUSES = { 401: "expired", 409: "inCall", 429: "unavailable", 504: "noAnswer" };
const ENDINGS = {
  caller_silent: "unheard",
  not_understood: "notUnderstood",
  max_length: "tooLong",
  connection_lost: "lost",
  no_room: "unavailable",
  no_worker: "unavailable",
  agent_not_ready: "unavailable",
};
const ORDINARY_ENDINGS = {
  agent_hangup: "The agent hung up",
  api_hangup: "An operator ended the call",
  caller_hangup: "Call ended",
  transferred: "Call ended",
};

// `message` is for the visitor, and `detail` for whoever runs the site.
export class Problem extends Error {
  constructor(kind, detail = "") {
    super(WORDS[kind]);
    Object.assign(this, { kind, detail });
  }

  static from(error) {
    return error instanceof Problem ? error : new Problem("unexpected", String(error));
  }

  static ofMicrophone(error) {
    return new Problem(MICROPHONE[error.name] ?? "micBusy", String(error));
  }

  static ofResponse(status, detail) {
    const kind = STATUSES[status] ?? (status >= 500 ? "unavailable" : "notSetUp");
    return new Problem(kind, typeof detail === "string" ? detail : `The gateway answered ${status}.`);
  }
}

// The status line and any problem, for a call that the gateway has ended.
export function ending(reason) {
  if (reason in ORDINARY_ENDINGS) return [ORDINARY_ENDINGS[reason]];
  return ["Call ended", new Problem(ENDINGS[reason] ?? "ourFault", `The call ended as ${reason}.`)];
}
