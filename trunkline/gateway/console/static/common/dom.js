// Builds elements. Whatever is not a node becomes text, so no data is ever read as markup.

const LONG_CHARS = 14;

export function el(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style") for (const key in value) node.style.setProperty(key, value[key]);
    else if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

export function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), ...children);
}

export function badge(text, kind = "") {
  return el("span", { class: `badge ${kind}` }, text);
}

export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "");
  const pair = ([name, value]) => el("div", {}, el("dt", {}, name), el("dd", { class: value.length > LONG_CHARS && "long" }, value));
  return el("dl", {}, known.map(pair));
}

// A place whose `show` draws it again only when `data` has changed. A button with the focus keeps it.
export function slot() {
  const node = el("div");
  let shown;
  function show(data, draw) {
    if (shown === (shown = JSON.stringify(data ?? null))) return;
    keepingFocus(node, () => node.replaceChildren(draw() || ""));
  }
  return { node, show };
}

// Runs `redraw`, and gives the focus to the control that has taken the focused one's place.
export function keepingFocus(node, redraw) {
  const controls = () => [...node.querySelectorAll("a, button, summary")];
  const index = controls().indexOf(document.activeElement);
  redraw();
  if (index >= 0 && !node.contains(document.activeElement)) controls()[index]?.focus({ preventScroll: true });
}

// A table whose `show` replaces only the cells that have changed, so that focus stays put.
export function table(headings, empty) {
  const body = el("tbody");
  const head = el("thead", {}, el("tr", {}, headings.map((text) => el("th", { scope: "col" }, text))));
  const grid = el("table", { hidden: "" }, head, body);
  const nothing = el("p", { class: "faint", hidden: "" }, empty);
  const rows = new Map();

  function show(entries) {
    const keys = new Set(entries.map(([key]) => key));
    for (const [key, row] of rows) if (!keys.has(key) && rows.delete(key)) row.remove();
    entries.forEach(([key, cells], index) => {
      const fresh = el("tr", {}, cells.map((cell, n) => el("td", { "data-label": headings[n] }, cell)));
      const row = rows.get(key) ?? fresh;
      [...fresh.children].forEach((cell, n) => {
        if (!cell.isEqualNode(row.children[n])) keepingFocus(row, () => row.children[n].replaceWith(cell));
      });
      rows.set(key, row);
      if (body.children[index] !== row) body.insertBefore(row, body.children[index] ?? null);
    });
    grid.hidden = !entries.length;
    nothing.hidden = entries.length > 0;
  }
  return { node: el("div", {}, grid, nothing), show };
}
