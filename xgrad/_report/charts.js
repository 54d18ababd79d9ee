// Heat maps, histograms and timings.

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

const beyondBudget = (counts) => sum(counts.filter((_, k) => run.levels[k].beyond));

function histogram({ histogram: counts }) {
  const share = `${number(beyondBudget(counts))} of ${count(sum(counts), "element")} beyond the budget`;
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
  const rows = bars.map(({ column, composed, seconds, labels, whiskers, note, wrong, fastest }) => {
    const name = composed ? `${column} (composed)` : column;
    const parts = seconds.map((time, k) => time && bar(passes[k], time / longest));
    return el(
      wrong ? "tr.wrong.failure" : fastest ? "tr.fastest.pass" : "tr",
      el("th", { scope: "row" }, name, note && el("small", note)),
      el("td", el("div.stack", parts, whiskers.length && whisker(whiskers, longest))),
      labels.map((label) => el("td", label)),
    );
  });
  const keys = passes.map((pass) => el("th", el(`span.key.${pass}`), pass));
  return el(
    "figure.card.chart",
    el("figcaption", op, el("span.tag", dtype), alone && el("span.tag", "benchmark"), el("small", setting)),
    el("table", el("tr", el("td"), el("td"), keys, el("th", "total")), rows),
  );
}
