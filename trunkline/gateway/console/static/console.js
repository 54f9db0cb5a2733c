// Shows the page that the address's fragment names, and asks for the token when it is needed.
import { api, token } from "./api.js";
import { callPage } from "./call/page.js";
import { el } from "./common/dom.js";
import { problemBox } from "./common/problems.js";
import { keepFresh } from "./common/refresher.js";
import { livePage } from "./pages/live.js";
import { overviewPage } from "./pages/overview.js";
import { searchPage } from "./pages/search.js";
import { signInForm } from "./pages/sign_in.js";

const $ = (selector) => document.querySelector(selector);
const phone = $("trunkline-phone");
const problem = problemBox($("#problem"));
let visit = new AbortController();

// A page is a title, a node, and a `refresh` that returns true while it wants to be called again.
// It may have `causes`, its own words for HTTP statuses, and `patienceS`, if it shows nothing that goes stale.
function choose({ pathname, searchParams }, signal) {
  const [, name, id] = pathname.split("/");
  if (name === "live") return livePage(searchParams, signal);
  if (name === "calls") return id ? callPage(id, signal) : searchPage(searchParams, signal);
  if (name === "overview") return overviewPage(searchParams, signal);
  return { title: "Phone", node: el("div"), refresh: showPhone, patienceS: 15 };
}

async function showPhone() {
  const { agents } = await api("agents");
  if (!phone.choice.length) phone.agents = agents.map((agent) => agent.name);
  api("webrtc/config").catch(() => {}); // which starts the process for browsers ahead of the call
}

async function open() {
  visit.abort();
  $("dialog")?.close();
  const { signal } = (visit = new AbortController());
  const place = new URL(`https://console.invalid/${location.hash.slice(2)}`);
  const [page, focused] = [choose(place, signal), document.activeElement.id];
  document.title = `${page.title} · Trunkline`;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${place.pathname.split("/")[1]}` ? "page" : null;
  }
  $("#phone").hidden = page.refresh !== showPhone;
  $("#page").replaceChildren(page.node);
  $("#sign-out").hidden = !token.get();
  document.getElementById(focused)?.focus(); // a form's field, which has been made anew
  problem.clear();
  await keepFresh(page, problem, signal).catch(signIn);
}

function signIn() {
  if (token.get()) problem.show("That is not this gateway's token.");
  else problem.clear();
  token.set("");
  $("dialog")?.close();
  $("#phone").hidden = $("#sign-out").hidden = true;
  $("#page").replaceChildren(signInForm(open));
  $("#page input").focus();
}

phone.getToken = token.get;
phone.addEventListener("answered", ({ detail }) => {
  Object.assign($("#last-call"), { href: `#/calls/${detail.id}`, hidden: false });
});
$("#sign-out").onclick = () => {
  token.set("");
  location.reload();
};
addEventListener("hashchange", () => {
  scrollTo(0, 0);
  open();
});
open();
