// One trial's story and learning curves, and the progress of the whole run.

const MOST_CURVES = 40;

// A trial and those whose weights it started from, oldest first.
function lineOf(model) {
  const line = [model];
  while (MODELS.has(line[0].parent)) line.unshift(MODELS.get(line[0].parent));
  return line;
}

function pointsOf(models, series) {
  return models.flatMap((model) => {
    const curve = DATA.curves[model.id];
    return curve ? curve.x.map((x, place) => ({ x, y: curve[series][place], id: model.id })) : [];
  }).filter((point) => point.y !== null);
}

// A null among the points is a gap.
function curveTrace(name, points, line, size) {
  const column = (key) => points.map((point) => point?.[key] ?? null);
  const hovertemplate = `#%{customdata}: %{y:.3f} at %{x}<extra></extra>`;
  return { name, x: column("x"), y: column("y"), customdata: column("id"), mode: size ? "lines+markers" : "lines", line, marker: { size }, hovertemplate };
}

function curveAxis(model) {
  const bySteps = (DATA.curves[model.id] ?? Object.values(DATA.curves)[0])?.by_steps;
  return { rangemode: "tozero", title: { text: bySteps ? "Steps of training, with its ancestors'" : "Passes over the photos (epochs)" } };
}

function scoreFigure(model) {
  const trained = DATA.models.filter((own) => own.id in DATA.curves);
  const sample = trained.filter((_, place) => place % Math.ceil(trained.length / MOST_CURVES) === 0);
  const others = sample.flatMap((own) => [...pointsOf(lineOf(own).slice(-2), "score"), null]);
  const own = pointsOf(lineOf(model), "score");
  const data = [
    curveTrace("Others", others, { color: `${colour("grey")}66`, width: 1 }, others.length < 300 ? 4 : 0),
    curveTrace("Selected", own, { color: colour("warm"), width: 2.5 }, own.length < 30 ? 7 : 0),
  ];
  const last = own.at(-1);
  const annotations = last?.id === model.id ? [pointer(shortName(model), last.x, last.y, -8, 30, true)] : [];
  const range = scoreRange([...others, ...own].filter(Boolean).map((point) => point.y));
  return { data, layout: { xaxis: curveAxis(model), yaxis: { range }, annotations } };
}

function lossFigure(model) {
  const [train, val] = ["train", "val"].map((series) => pointsOf(lineOf(model), series));
  const size = val.length < 30 ? 6 : 0;
  const data = [
    curveTrace("Training", train, { color: colour("accent"), width: 1.5, dash: "dot" }, size),
    curveTrace("Validation", val, { color: colour("warm"), width: 2.5 }, size),
  ];
  // An early loss can be a hundred times the rest, which would flatten them.
  const losses = [...train, ...val].map((point) => point.y).sort((a, b) => a - b);
  const quartile = (which) => losses[Math.floor((which * (losses.length - 1)) / 4)];
  const usual = losses.filter((loss) => loss <= quartile(3) + 3 * Math.max(quartile(3) - quartile(1), Math.abs(quartile(2)) / 2));
  const hidden = losses.length - usual.length;
  const text = losses.length ? hidden && `${hidden} off the chart, up to ${losses.at(-1)}` : "It has no loss to show.";
  const annotations = text ? [{ text, xref: "paper", yref: "paper", x: 1, y: 1, showarrow: false }] : [];
  const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  return { data, layout: { xaxis: curveAxis(model), yaxis: { range: scoreRange(usual) }, annotations, showlegend: true, legend } };
}

function tellStory(model) {
  const links = (models, between) => models.flatMap((own, place) => [place ? between : "", modelLink(own, "#story")]);
  const line = lineOf(model);
  const children = DATA.models.filter((own) => own.parent === model.id);
  const parent = line.at(-2);
  const facts = {
    Start: parent ? ["From the weights of its parent, ", ...links([parent]), ` (${parent.about}).`] : ["It had no parent in this run."],
    Ancestors: line.length > 2 && links(line, " → "),
    Length: model.length && [model.length],
    End: [whyItEnded(model), model.error ? element("pre", "", model.error) : ""],
    "Continued by": children.length && links(children, ", "),
  };
  const rows = Object.entries(facts).filter(([, parts]) => parts);
  find("#story-text").replaceChildren(element("dl", "settings", ...rows.flatMap(([name, parts]) => [element("dt", "", name), element("dd", "", ...parts)])));
}

function makeStory() {
  const list = find("#story-trial");
  function draw() {
    if (!isTrial(selected)) return;
    const model = selected;
    list.value = model.id;
    tellStory(model);
    plot("score-plot", () => scoreFigure(model), select);
    plot("loss-plot", () => lossFigure(model));
  }
  fillWithModels(list, DATA.models.filter(isTrial));
  list.addEventListener("change", () => select(Number(list.value)));
  followers.push(draw);
  draw();
}

function drawProgress() {
  const [unit, size] = DATA.seconds > 7200 ? ["Hours", 3600] : ["Minutes", 60];
  function history(id, [seconds, values], yaxis) {
    // The line runs on to the last trial of any kind, so that a long plateau shows.
    const x = [...seconds, DATA.seconds].map((second) => second / size);
    const trace = () => ({ x, y: [...values, values.at(-1)], mode: "lines", line: { shape: "hv", color: colour("accent"), width: 2 }, hoverinfo: "x+y" });
    const xaxis = { range: [0, (1.02 * DATA.seconds) / size], title: { text: unit }, hoverformat: ".1f" };
    if (document.getElementById(id)) plot(id, () => ({ data: [trace()], layout: { xaxis, yaxis } }));
  }
  history("best-plot", DATA.outlook.best, { range: scoreRange(DATA.outlook.best[1]), hoverformat: ".3f" });
  history("volume-plot", DATA.outlook.volume, { range: [0, 1.05], tickformat: ".0%" });
}
