// Choosing a layer of a model in its plot, and opening it. An open layer has an address.

const LAYER_ADDRESS = /^#model-(\d+)-layer-(\d+)$/;
const LAYER_STEPS = {
  ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1,
  PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity,
};

const layerAddress = (model, place) => `#model-${model + 1}-layer-${place + 1}`;

function layerInWords({ name, type, output, gradient }) {
  const sides = [output && `Output: ${output.words}.`, gradient && `Gradient: ${gradient.words}.`];
  return [`${name} (${type}).`, ...sides.filter(Boolean)].join(" ");
}

/** Fill a model's figure. Its plot is one stop for Tab. Returns a function that chooses a layer. */
function modelFigure(figure, model, index) {
  const { layers } = model;
  const readout = el("p.readout");
  const plot = el("div.layer-plot", {
    tabindex: 0,
    role: "slider",
    "aria-label": "Layer, in the order of execution",
    "aria-valuemin": 1,
    "aria-valuemax": layers.length,
  });
  let [layout, chosen] = [null, model.first?.[0] ?? 0];
  const choose = (place) => {
    chosen = clamp(place, 0, layers.length - 1);
    readout.textContent = layerInWords(layers[chosen]);
    plot.setAttribute("aria-valuenow", chosen + 1);
    plot.setAttribute("aria-valuetext", readout.textContent);
    plot.querySelector(".cursor")?.setAttribute("x", layout.x(chosen) - Math.max(layout.step, 3) / 2);
  };
  const open = () => (location.hash = layerAddress(index, chosen));
  plot.onpointermove = ({ clientX, clientY }) => {
    const { left, top } = plot.getBoundingClientRect();
    choose(placeAt(layout, layers.length, clientX - left, clientY - top));
  };
  plot.onclick = (event) => {
    plot.onpointermove(event);
    open();
  };
  plot.onkeydown = (event) => {
    const step = LAYER_STEPS[event.key];
    if (event.altKey || event.metaKey || !(step || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (step) choose(chosen + step);
    else open();
  };
  const redraw = () => {
    if (!figure.clientWidth || plot.clientWidth === layout?.width) return;
    layout = layOut(model, plot.clientWidth);
    plot.replaceChildren(drawLayers(model, layout));
    choose(chosen);
  };
  figure.append(
    el("figcaption", "Error over budget, by layer in the order of execution", plotKey(model)),
    plot,
    readout,
    el(
      "small",
      "Click a layer to open it, or choose it with the arrow keys and press Enter. ",
      "A mark shows a layer's worst element; one that is off the scale lies at its edge. ",
      "A layer below the line is still wrong if its small errors all lean one way.",
    ),
  );
  redraw();
  addEventListener("resize", redraw);
  return choose;
}

function tensorCard({ name, standing, verdict, excess, relative, resolution, message, cause, values }) {
  const figures = facts([
    ["Error over budget", !values && excess],
    ["Relative error", relative],
    ["Smallest relative error that would be caught", resolution],
  ]);
  const said = facts([
    ["Why", message && el("span.message", message)],
    [standing === "known" ? "Known cause" : "Cause", cause],
  ]);
  return el(
    "section.card.tensor",
    el("h3", el(`span.badge.${standing}`, signed(standing, verdict)), el("code", name)),
    said.length && el("dl.facts", said),
    figures.length && el("dl.worst", figures.map((pair) => el("div", pair))),
    values && [worstElement(values), el("div.plots", heatMap(values), histogram(values))],
  );
}

function showLayer(index, place) {
  const { layers } = run.models[index];
  const { name, type, tensors } = layers[place];
  const focused = document.activeElement.id;
  const neighbour = (id, words, to) => {
    const button = el("button", { id, type: "button" }, words);
    button.disabled = !layers[to];
    // Stepping adds nothing to the history, so that Back returns to the plot.
    button.onclick = () => location.replace(layerAddress(index, to));
    return button;
  };
  byId("cell-title").replaceChildren(el("span", `${name} `, el("span.tag", type)));
  byId("cell-body").replaceChildren(
    el(
      "div.neighbours",
      neighbour("previous", "Previous layer", place - 1),
      el("span.note", `Place ${number(place + 1)} of ${number(layers.length)}`),
      neighbour("next", "Next layer", place + 1),
    ),
    ...tensors.map(tensorCard),
  );
  if (byId("cell").open) byId(focused)?.focus();
  else byId("cell").showModal();
  byId("cell").scrollTop = 0;
}

function showModels() {
  const figures = document.querySelectorAll(".model > figure");
  const choosers = run.models.map((model, k) => modelFigure(figures[k], model, k));
  for (const code of document.querySelectorAll(".statements code")) code.after(copyButton(code));
  let [showing, cameFromPage] = [false, false];
  const follow = (event) => {
    const [index, place] = LAYER_ADDRESS.exec(location.hash)?.slice(1).map((n) => n - 1) ?? [];
    const wasShowing = showing;
    showing = Boolean(run.models[index]?.layers[place]);
    if (showing) {
      if (!wasShowing) cameFromPage = Boolean(event);
      choosers[index](place);
      showLayer(index, place);
    } else if (wasShowing) byId("cell").close();
  };
  byId("cell").addEventListener("close", () => {
    if (!showing || byId("cell").open) return;
    showing = false;
    if (cameFromPage) history.back();
    else history.replaceState(null, "", location.href.split("#")[0]);
  });
  addEventListener("hashchange", follow);
  follow();
}
