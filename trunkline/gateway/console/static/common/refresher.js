// Keeps a page fresh, and says so when it cannot.
import { explain } from "./problems.js";

const EVERY_MS = 1000;
const PATIENCE_S = 3;

function silence(freshAt) {
  const age = freshAt ? ` What you see is from ${freshAt.toLocaleTimeString()}.` : "";
  return `The gateway is not answering.${age} This page keeps trying. If it goes on, check your connection or tell your administrator.`;
}

// Calls `page.refresh` for as long as that returns true. Throws only if the token is refused.
// A slow request is left to finish, since a gateway that is merely busy would never answer a new one.
export async function keepFresh(page, problem, signal) {
  let freshAt = null;

  function report(...parts) {
    if (signal.aborted) return;
    problem.show(...parts);
    page.node.classList.toggle("stale", parts.length > 0);
  }
  for (let again = true, first = true; again && !signal.aborted; first = false) {
    if (first || !document.hidden) {
      const watchdog = setTimeout(() => report(silence(freshAt)), 1000 * (page.patienceS ?? PATIENCE_S));
      try {
        again = await page.refresh();
        freshAt = new Date();
        report();
      } catch (error) {
        if (error.status === 401 && !signal.aborted) throw error;
        if (error.status === 0) report(silence(freshAt));
        else report(...explain(error, "This page cannot be shown.", page.causes));
        again = error.status === 0 || error.status >= 500;
      } finally {
        clearTimeout(watchdog);
      }
    }
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  }
}
