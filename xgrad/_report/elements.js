// The run's data, and the means to show it. Text enters the page only as text nodes.

const COPIED_MILLISECONDS = 1500;

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const number = new Intl.NumberFormat("en-US").format;
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Join words as a sentence does, and count those beyond the first few. */
function listed(words, most = 4) {
  const shown = words.length <= most ? words : [...words.slice(0, most - 1), `${words.length - most + 1} more`];
  return [shown.slice(0, -1).join(", "), shown.at(-1)].filter(Boolean).join(" and ");
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Make an element from "tag.class.class". Children that are empty or false are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const node = filled(document.createElement(tag), attributes, children);
  node.classList.add(...classes.filter(Boolean));
  return node;
}

function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function signed(standing, words) {
  return [el("span", { "aria-hidden": true }, run.standings[standing].sign), ` ${words}`];
}

/** Make the terms and values of a list, without those whose value is empty. */
function facts(pairs) {
  return pairs.filter(([, value]) => value).map(([term, value]) => [el("dt", term), el("dd", value)]);
}

/** Make a button that copies a string, or the text of a node. */
function copyButton(source) {
  const button = el("button.copy", { type: "button", "aria-live": "polite" }, "Copy");
  button.onclick = async () => {
    const text = source.innerText ?? source;
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has only the older way to copy.
      const fill = (event) => {
        event.clipboardData.setData("text/plain", text);
        event.preventDefault();
      };
      addEventListener("copy", fill);
      button.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
      removeEventListener("copy", fill);
    }
    setTimeout(() => (button.textContent = "Copy"), COPIED_MILLISECONDS);
  };
  return button;
}

/** Make a note that says when a table is cut off by its frame, since many systems show no scroll bar. */
function overflowNote(frame) {
  const note = el("p.cut");
  const observer = new ResizeObserver(() => {
    const columns = frame.scrollWidth > frame.clientWidth && "sideways for more columns";
    const rows = frame.scrollHeight > frame.clientHeight && "down for more rows";
    const ways = [columns, rows].filter(Boolean).join(" and ");
    // A change of size during the observer's own call would be reported as an error.
    requestAnimationFrame(() => (note.textContent = ways && `Scroll the table ${ways}.`));
  });
  for (const node of [frame, frame.firstElementChild]) observer.observe(node);
  return note;
}

/** Put a table into a frame that scrolls. */
function scrolling(selector, label, table) {
  const frame = el(selector, { tabindex: 0, role: "group", "aria-label": label }, table);
  return el("div", overflowNote(frame), frame);
}

/** Draw items into a holder a page at a time, so that a large run opens at once, and at least up to `reach`. */
function paged(holder, items, draw, size, reach = -1) {
  const more = el("button.more", { type: "button" });
  const extend = () => {
    const page = items.slice(holder.children.length, holder.children.length + size).map(draw);
    holder.append(...page);
    const left = items.length - holder.children.length;
    more.textContent = `Show more (${number(left)} left)`;
    more.hidden = !left;
    return page[0];
  };
  more.onclick = () => {
    const first = extend();
    (first.querySelector("summary") ?? Object.assign(first, { tabIndex: -1 })).focus();
  };
  do extend();
  while (holder.children.length <= reach);
  return el("div", holder, more);
}
