// The gateway's API. The token is kept for this tab only, and never in a cookie or a URL.

const LIMIT_S = 20;
const SAME_TIME_MS = 3000; // the Date header is rounded down, and can be a second old

let aheadMs = 0;

// The time by the gateway's clock, which the records' times are from. This computer's may be wrong.
export const gatewayNow = () => Date.now() + aheadMs;

// The answer was dated at some time between `sentAt` and now.
function noteClock(response, sentAt) {
  const dated = Date.parse(response.headers.get("Date"));
  const wrong = dated < sentAt + aheadMs - SAME_TIME_MS || dated > gatewayNow() + SAME_TIME_MS;
  if (wrong) aheadMs = dated - Date.now();
}

// `status` is 0 if no answer came. The message is the gateway's, and is written for programmers.
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  set: (value) => sessionStorage.setItem("token", value),
};

// `limitS` is the longest wait for the whole answer, and `read` takes the body from the response.
export async function api(path, { method = "GET", body, signal, limitS = LIMIT_S, read = json } = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const stop = AbortSignal.any([signal, AbortSignal.timeout(1000 * limitS)].filter(Boolean));
  const sentAt = Date.now();
  let response;
  try {
    response = await fetch(`v1/${path}`, { method, headers, signal: stop, body: JSON.stringify(body) });
    noteClock(response, sentAt);
    if (response.ok) return await read(response);
  } catch (error) {
    throw signal?.aborted ? error : new ApiError("The gateway is not answering.", 0);
  }
  const { detail } = await response.json().catch(() => ({}));
  const known = typeof detail === "string";
  throw new ApiError(known ? detail : `The gateway answered ${response.status}.`, response.status);
}

const json = (response) => (response.status === 204 ? null : response.json());
