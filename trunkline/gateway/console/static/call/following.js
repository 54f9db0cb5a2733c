// Makes a growing list a scrolling one that stays at its end, unless the reader has scrolled up.
import { el } from "../common/dom.js";

const AT_END_PX = 4;

// Call `keepUp` after each change to the list. `button` leads back to the end.
export function following(list, label) {
  const button = el("button", { class: "latest", hidden: "", onclick: resume }, "Jump to the latest");
  let [follows, top] = [true, 0];

  // Only a move upwards stops it. The end also slips away when the list grows or the window shrinks.
  function noteScroll() {
    if (list.scrollHeight - list.scrollTop - list.clientHeight <= AT_END_PX) follows = true;
    else if (list.scrollTop < top) follows = false;
    [top, button.hidden] = [list.scrollTop, follows];
  }

  function keepUp() {
    noteScroll(); // its event may be yet to come
    if (follows) list.scrollTop = list.scrollHeight;
    top = list.scrollTop;
  }

  function resume() {
    follows = true;
    list.focus();
    keepUp();
  }
  Object.assign(list, { tabIndex: 0, ariaLabel: label, onscroll: noteScroll }).classList.add("following");
  new ResizeObserver(keepUp).observe(list);
  return { button, keepUp };
}
