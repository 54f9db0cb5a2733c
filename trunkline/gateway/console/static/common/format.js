// Times, numbers and addresses in words.
import { gatewayNow } from "../api.js";

const LINES = { sip: "SIP", webrtc: "Browser", twilio: "Twilio", audiosocket: "AudioSocket" };

export const ms = (seconds) => `${Math.round(seconds * 1000)} ms`;
export const duration = (seconds) => (seconds == null ? "–" : seconds < 2 ? ms(seconds) : `${seconds.toFixed(1)} s`);
export const count = (number) => number?.toLocaleString() ?? "–";
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function clock(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const pad = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(whole % 60)}`;
}

export function when(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
}

// A missing `end` is now.
export const secondsBetween = (start, end) => ((end ? new Date(end) : gatewayNow()) - new Date(start)) / 1000;

export function words(name) {
  const text = name.replaceAll("_", " ").replace(/^(s?rtc?p|ice|dtls)\b/, (short) => short.toUpperCase());
  return text.charAt(0).toUpperCase() + text.slice(1);
}

// An analysis field's value.
export const answer = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : `${value ?? "Not known"}`);

function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// Callers choose their names. One must neither turn the sentence around it backwards, nor be invisible.
export function party(address) {
  const user = unescaped(address.match(/^(?:sips?|tel):([^@;]+)/i)?.[1] ?? address);
  const name = user.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "");
  return /[^\s\p{Default_Ignorable_Code_Point}]/u.test(name) ? name : "unknown";
}

export const farEnd = (call) => party(call.direction === "outbound" ? call.to : call.from);
export const line = (call) => joined(LINES[call.line] ?? call.line, call.trunk);

export function length(call) {
  const known = call.answered_at && (call.ended_at || call.state !== "ended");
  return known ? clock(secondsBetween(call.answered_at, call.ended_at)) : "–";
}
