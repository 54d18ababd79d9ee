// A finding, and all there is to say about one cell of the grid.

const ENTRIES_PER_PAGE = 20;
const COPIED_MILLISECONDS = 1500;

function copyButton(code) {
  const text = code.textContent;
  const button = el("button", { type: "button", "aria-live": "polite" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), COPIED_MILLISECONDS);
  };
  return button;
}

function command(text) {
  const code = el("code", text);
  return el("div.command", code, copyButton(code));
}

function script(entry) {
  const code = el("code", entry.script);
  const head = el("header", el("span", entry.script_path), copyButton(code));
  return el("div.script", head, el("pre", { tabindex: 0 }, code));
}

function worstElement(values) {
  const figures = [
    ["Worst element", values.element],
    ["Expected", values.expected],
    ["Actual", values.actual],
    ["Budget", values.budget],
    ["Error over budget", values.excess],
  ];
  return el("dl.worst", facts(figures).map((pair) => el("div", pair)));
}

/** What is said about a finding is a line of its facts; what is drawn follows them. */
function findingBody(entry) {
  const { values } = entry;
  const said = facts([
    ["Verdict", el("span.message", `${entry.verdict} in ${entry.message}`)],
    [entry.standing === "known" ? "Known cause" : "Cause", entry.cause],
    ["Region", entry.region],
    ["Case", entry.setting],
    ["Families", entry.families],
    ["Seen on", entry.columns.some((name) => name !== entry.backend) && entry.columns.join(", ")],
    ["Rerun", entry.rerun && command(entry.rerun)],
  ]);
  const drawn = values && [worstElement(values), el("div.plots", heatMap(values), histogram(values))];
  return el("div.body", el("dl.facts", said), drawn, entry.script && script(entry));
}

function finding(entry, open) {
  const { standing } = entry;
  const [sentence, extent] = entry.headline.split(/(?= \([^(]*\)$)/);
  const aside = !entry.decides && [" ", el("span.tag", "does not decide")];
  const summary = el(
    "summary",
    el(`span.badge.${standing}`, signed(standing, run.standings[standing].name)),
    el("span", sentence, el("span.note", extent), aside),
  );
  const node = el("details.entry", summary);
  node.ontoggle = () => {
    if (node.open && node.lastChild === summary) node.append(findingBody(entry));
  };
  node.open = open;
  return node;
}

function findingList(entries, openFirst) {
  const draw = (entry) => finding(entry, openFirst && entry === entries[0]);
  return paged(el("div"), entries, draw, ENTRIES_PER_PAGE);
}

function partsTable(parts) {
  const present = Object.keys(run.standings).filter((s) => parts.some((part) => part.counts[s]));
  const composed = parts.some((part) => part.composed);
  const titles = [
    "dtype",
    ...present.map((standing) => run.standings[standing].counted),
    composed && "composed",
    "worst error over budget",
    "median error over best",
    "median resolution",
  ];
  const row = (part) => {
    const figures = [
      ...present.map((standing) => number(part.counts[standing] ?? 0)),
      composed && number(part.composed),
      part.excess,
      part.error_ratio,
      part.resolution,
    ];
    return el("tr", el("th", { scope: "row" }, part.dtype), figures.map((f) => f && el("td", f)));
  };
  return el(
    "div.card.wide",
    { tabindex: 0, role: "group", "aria-label": "Tensors by dtype" },
    el("table.plain.figures", el("tr", titles.map((t) => t && el("th", t))), parts.map(row)),
  );
}

function reasons(title, list) {
  const items = list.map(({ text, extent }) => el("li", text, el("small", extent)));
  return list.length && el("section", el("h3", title), el("ul.card", items));
}

function showCell(cell, column, entries) {
  const version = column.version && el("span.tag", column.version);
  byId("cell-title").replaceChildren(el("span", `${cell.op} on ${column.name} `, version));
  const composed = sum(cell.parts.map((part) => part.composed));
  const sections = [
    !column.decides && el("p.note", "This backend is here for comparison. It does not decide the result."),
    entries.length && el("section", el("h3", count(entries.length, "finding")), findingList(entries, true)),
    el(
      "section",
      el("h3", "Tensors"),
      el("p", cell.passed || "No tensor passed."),
      partsTable(cell.parts),
      el(
        "p.note",
        "The last three columns cover tensors that pass. ",
        "The best error is that of the true values, rounded once. ",
        "Resolution is the smallest relative error that would have been caught. ",
        composed && "Composed results test the framework's primitives, not a native op.",
      ),
    ),
    reasons("Unsupported, with the backend's reason", cell.refusals),
    reasons("Conventions at kinks and ties", cell.conventions),
  ];
  byId("cell-body").replaceChildren(...sections.filter(Boolean));
  byId("cell").showModal();
  byId("cell").scrollTop = 0;
}
