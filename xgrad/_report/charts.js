// Heat maps, histograms, timings and the agreement matrix.

const HEAT = { width: 480, height: 200, largestCell: 40, leastHeight: 20 };

function bar(kind, share) {
  const node = el(`span.bar.${kind}`);
  node.style.width = `${100 * share}%`;
  return node;
}

function heatMap({ heat, worst, axes }) {
  const [rows, columns] = [heat.length, heat[0].length];
  const dx = Math.floor(Math.min(HEAT.width / columns, HEAT.largestCell));
  const dy = Math.floor(Math.min(HEAT.height / rows, Math.max(dx, HEAT.leastHeight / rows)));
  const [width, height] = [columns * dx, rows * dy];
  const paths = run.levels.map(() => "");
  heat.forEach((row, y) => {
    [...row].forEach((level, x) => {
      paths[level] += `M${x * dx} ${y * dy}h${dx - 1}v${dy - 1}h${1 - dx}z`;
    });
  });
  const outline = { x: worst[1] * dx, y: worst[0] * dy, width: dx - 1, height: dy - 1 };
  const picture = { width, height, viewBox: `0 0 ${width} ${height}`, role: "img" };
  return el(
    "figure",
    el("figcaption", "Where the error lies", el("small", `${axes} The worst element is outlined.`)),
    svg(
      "svg",
      { ...picture, class: "heat", "aria-label": "Heat map of error over budget" },
      paths.map((d, level) => d && svg("path", { d, class: `level-${level}` })),
      svg("rect", outline),
      svg("rect", outline),
    ),
    el("div.scale", run.levels.map(({ bound }, k) => el(`span.level-${k}`, el("span", bound)))),
    el("small", "Error over budget. Grey is within the budget."),
  );
}

function histogram({ histogram: counts }) {
  const beyond = sum(counts.filter((_, k) => run.levels[k].beyond));
  const share = `${number(beyond)} of ${count(sum(counts), "element")} beyond the budget`;
  const rows = run.levels.map((level, k) =>
    el(
      level.beyond ? "tr.beyond" : "tr.within",
      el("th", { scope: "row" }, level.label),
      el("td", counts[k] && bar(`level-${k}`, counts[k] / Math.max(...counts))),
      el("td", number(counts[k])),
    ),
  );
  return el(
    "figure",
    el("figcaption", "Error over budget", el("small", share)),
    el("table.histogram", rows),
  );
}

function whisker([low, high], longest) {
  const node = bar("whisker", (high - low) / longest);
  node.style.left = `${(100 * low) / longest}%`;
  return node;
}

function timingChart({ op, dtype, setting, alone, bars }) {
  const passes = ["forward", "backward"];
  const longest = Math.max(...bars.flatMap(({ seconds, whiskers }) => [sum(seconds), ...whiskers]));
  const rows = bars.map(({ column, composed, seconds, labels, whiskers, note, wrong }) => {
    const name = composed ? `${column} (composed)` : column;
    const parts = seconds.map((time, k) => time && bar(passes[k], time / longest));
    return el(
      wrong ? "tr.wrong.failure" : "tr",
      el("th", { scope: "row", title: name }, name, note && el("small", note)),
      el("td", el("div.stack", parts, whiskers.length && whisker(whiskers, longest))),
      labels.map((label) => el("td", label)),
    );
  });
  const keys = passes.map((pass) => el("th", el(`span.key.${pass}`), pass));
  return el(
    "figure.card.chart",
    el("figcaption", op, el("span.tag", dtype), alone && el("span.tag", "benchmark"), el("small", setting)),
    el("table", el("tr", el("td"), el("td"), keys), rows),
  );
}

function matrixCell(cell) {
  if (!cell) return el("td", el("span.absent", "–"));
  const { verdicts, composed } = cell;
  const { differ = 0, convention = 0 } = verdicts;
  const total = sum(Object.values(verdicts));
  // Rounded down, so that 100% means every case.
  const share = `${Math.floor((1000 * (total - differ)) / total) / 10}%`;
  const node = el(
    differ ? "span.apart" : "span.pass",
    differ ? share : signed("pass", share),
    el("small", differ ? `${number(differ)} of ${number(total)} differ` : count(total, "case")),
    convention && el("small", `${number(convention)} by convention`),
    composed && el("small", `${number(composed)} with a composed result`),
  );
  // The root keeps a few cases in a thousand visible.
  node.style.setProperty("--apart", Math.sqrt(differ / total));
  return el("td", node);
}

/** Show each of `columns` against every column that it was compared with. */
function matrix(agreements, columns) {
  const table = run.columns.map(() => []);
  for (const { verdict, pairs } of agreements) {
    for (const [one, other, cases, composed] of pairs) {
      const cell = (table[one][other] = table[other][one] ??= { verdicts: {}, composed: 0 });
      cell.verdicts[verdict] = (cell.verdicts[verdict] ?? 0) + cases;
      cell.composed += composed;
    }
  }
  const compared = [...table.keys()].filter((k) => table[k].length);
  const shown = compared.filter((k) => columns.includes(run.columns[k]));
  if (!shown.length) return el("p.empty", "No two backends gave values for the same case.");
  const heading = (scope) => (k) => el("th", { scope }, run.columns[k].name);
  const row = (k) => el("tr", heading("row")(k), compared.map((j) => matrixCell(table[k][j])));
  return el(
    "div.frame",
    { tabindex: 0, role: "group", "aria-label": "Agreement matrix" },
    el(
      "table",
      el("thead", el("tr", el("th", "Backend"), compared.map(heading("col")))),
      el("tbody", shown.map(row)),
    ),
  );
}
