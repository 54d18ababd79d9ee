// Findings. Each is shown by its plainest case among those that the filters leave.

const ENTRIES_PER_PAGE = 20;
const JOINTLY =
  "Each element is within its own budget, but together they are not: rounding errors scatter, and these lean one way or are large throughout.";

/** Say whether the filters leave only cases that are milder than their finding. */
const isMilder = (entry) => entry.examples[0].standing !== entry.standing;

function command(text) {
  const code = el("code", text);
  return el("div.command", code, copyButton(code));
}

/** A script was written for one example. That of a known finding stands for them all. */
function script(entry, example) {
  if (!entry.script) return null;
  const known = entry.standing === "known";
  if (!known && !example.scripted) {
    return el("p.note", `${entry.script_path} reproduces a case of this finding that is not shown here.`);
  }
  const code = el("code", entry.script);
  const head = el("header", el("span", entry.script_path), copyButton(code));
  const purpose = known
    ? "This script was recorded with the known finding. It has inputs of its own."
    : "This script shows the fault without xgrad. Its case is the smallest that was found, so its numbers may differ from those above.";
  return el("div", el("p.note", purpose), el("div.script", head, el("pre", { tabindex: 0 }, code)));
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
function findingBody(entry, typed) {
  const wanted = typedCase(typed, entry.op);
  const example = entry.examples.find((one) => one.case === wanted) ?? entry.examples[0];
  const { values } = example;
  const columns = [...new Set(entry.examples.map((one) => one.column))];
  const instead = wanted && wanted !== example.case && `Case ${wanted} has this finding too. This one is plainer.`;
  const view = filteredView({ finding: entry.id });
  const said = facts([
    ["Verdict", el("span.message", `${example.verdict} in ${example.message}`)],
    [entry.standing === "known" ? "Known cause" : "Cause", entry.cause],
    ["Fails where", entry.region],
    ["Case", [example.setting, el("span.tag", example.case), instead && el("small", instead)]],
    ["Seen with", [example.families, el("span.note", ` (in ${example.dtype})`)]],
    ["Seen on", columns.some((name) => name !== entry.backend) && columns.join(", ")],
    ["Rerun", example.rerun && command(example.rerun)],
    ["Share", el("div.share", el("a", { href: hashOf(view) }, "This finding's address"), copyButton(urlOf(view)))],
  ]);
  const jointly = example.verdict === "mismatch" && values && !beyondBudget(values.histogram) && el("p", JOINTLY);
  const drawn = values && [jointly, worstElement(values), el("div.plots", heatMap(values), histogram(values))];
  return el("div.body", el("dl.facts", said), drawn, script(entry, example));
}

/** Say how widespread a finding is, within one dtype or one column if those are given. */
function findingExtent(entry, dtype, column) {
  const seen = (key) => new Set(entry.examples.flatMap((one) => one[key]));
  const among = (names, key) => listed(names.filter((name) => seen(key).has(name)));
  const cases = seen("cases").size;
  const parts = () =>
    run.cells
      .filter((cell) => cell.op === entry.op && seen("column").has(cell.column))
      .flatMap((cell) => cell.parts.filter((part) => !dtype || part.dtype === dtype));
  const total = dtype || column ? Math.max(cases, ...parts().map((part) => part.cases)) : entry.of_cases;
  return [` in ${cases} of ${count(total, "case")}`, ` (${among(entry.tensors, "tensors")}; ${among(entry.dtypes, "dtype")})`];
}

function finding(entry, chosen, open, column) {
  const { examples } = entry;
  const { standing } = examples[0];
  const [cases, tensorsAndDtypes] = findingExtent(entry, chosen.dtype, column);
  const milder = isMilder(entry) && [" ", el("span.tag", "part of a failure")];
  const summary = el(
    "summary",
    el(`span.badge.${standing}`, signed(standing, run.standings[standing].name)),
    el("span", examples[0].subject, cases, el("span.note", tensorsAndDtypes), milder),
  );
  const node = el("details.entry", { "data-finding": entry.id }, summary);
  const fill = () => {
    if (node.open && node.lastChild === summary) node.append(findingBody(entry, chosen.text));
  };
  summary.onclick = () => {
    if (!node.open) amend({ finding: entry.id, at: "" });
    else if (address().finding === entry.id) amend({ finding: "" });
  };
  node.ontoggle = fill;
  node.open = open;
  fill();
  return node;
}

/** List findings, as far as the one whose id is `opened` at least. */
function findingList(entries, chosen, opened, column) {
  const draw = (entry) => finding(entry, chosen, entry.id === opened, column);
  return paged(el("div"), entries, draw, ENTRIES_PER_PAGE, entries.findIndex(({ id }) => id === opened));
}

/** Count findings as the conclusion does. */
function tally(entries) {
  const nouns = { failure: run.is_class ? "failure" : "new failure", known: "known finding", warning: "warning" };
  const whole = (standing) => entries.filter((e) => e.standing === standing && !isMilder(e)).length;
  const counts = Object.entries(nouns).map(([standing, noun]) => whole(standing) && count(whole(standing), noun));
  const milder = entries.filter(isMilder).length;
  return [...counts, milder && `the milder cases of ${count(milder, "failure")}`].filter(Boolean).join(", ");
}

/** The findings that the conclusion counts come first, and apart from the others. */
function drawFindings(chosen, selected) {
  const [counted, others] = [true, false].map((side) => chosen.entries.filter((e) => e.decides === side));
  const opened = selected ?? (counted[0]?.examples[0].standing === "failure" && counted[0].id);
  const none = run.entries.some((e) => e.decides) ? "No finding matches these filters." : "No findings.";
  const list = (entries, title) => entries.length && [el("h3", title), findingList(entries, chosen, opened)];
  const lists = [
    list(counted, tally(counted)) || el("p.empty", none),
    list(others, `For comparison only, and not counted above: ${tally(others)}`),
  ];
  byId("entries").replaceChildren(...lists.flat().filter(Boolean));
}
