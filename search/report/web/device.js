// Scores against cost, and the budget that selects a model.

const FLAGS = { gflops: "--max-gflops", params: "--max-params", latency_ms: "--max-latency-ms", peak_memory_mb: "--max-memory-mb" };
const MOST_DOTS = 400; // Off the front. Each makes every change of the chart slower.
let budget = {};

// NaN unless it is a number above 0. Parameters may end in k or M, as on the command line.
function parseLimit(text, key) {
  const [, digits, suffix] = text.trim().match(/^(\d*[.,]?\d+(?:e-?\d+)?|\d+\.)\s*([km]?)$/i) ?? [];
  // 1,000 could be one or a thousand.
  if (!digits || (suffix && key !== "params") || /^[1-9]\d*,\d{3}$/.test(digits)) return NaN;
  const number = Number(digits.replace(",", ".") + ({ k: "e3", m: "e6" }[suffix.toLowerCase()] ?? ""));
  return number > 0 && Number.isFinite(number) ? number : NaN;
}

function makeBudget() {
  const inputs = findAll("#budget input");
  const candidates = DATA.ranking.map((id) => MODELS.get(id));
  const priced = (key) => candidates.filter((model) => valueOf(model, key) !== null).sort(byCost(key));

  function answer() {
    const given = inputs.filter((input) => input.value.trim());
    budget = Object.fromEntries(given.map((input) => [input.name, parseLimit(input.value, input.name)]));
    const limits = Object.entries(budget);
    for (const input of inputs) input.ariaInvalid = Number.isNaN(budget[input.name]);
    if (limits.some(([, limit]) => Number.isNaN(limit))) return { words: ["A budget is a number above 0, such as 0.5, or 500k for parameters."] };
    if (!limits.length) return { model: MODELS.get(DATA.pick.id), words: [" is the default pick. With a budget, the best model within it is chosen."] };
    const fits = (model) => limits.every(([key, limit]) => (valueOf(model, key) ?? Infinity) <= limit);
    const model = candidates.find(fits);
    if (model) return { model, words: [` has the best ${MAIN_METRICS[0].title} within this budget: ${textOf(model, scoreKey(MAIN_METRICS[0]))}.`] };
    const least = limits.flatMap(([key]) => priced(key).slice(0, 1).map((own) => `${titleOf(key)} ${textOf(own, key)} (${shortName(own)})`));
    return { words: [`No model fits this budget.${least.length ? ` The least that any needs: ${listed(least)}.` : ""}`] };
  }

  function update() {
    const { model, words } = answer();
    const flags = Object.entries(budget).map(([key, limit]) => ` ${FLAGS[key]} ${limit}`);
    find("#budget-answer").replaceChildren(...(model ? [modelLink(model)] : []), ...words);
    find("#budget-command").replaceChildren(model ? commandBox("The same choice in a terminal", DATA.commands.pick + flags.join("")) : "");
    return model;
  }

  for (const input of inputs) {
    const range = priced(input.name);
    input.disabled = !range.length;
    if (range.length) input.placeholder = `${textOf(range[0], input.name)} to ${textOf(range.at(-1), input.name)}`;
    input.addEventListener("input", () => {
      const model = update();
      if (model) select(model.id);
      if (input.value && find("#front-cost").value !== input.name) {
        find("#front-cost").value = input.name;
        drawFront();
      } else markFront();
    });
  }
  find("#budget").addEventListener("submit", (event) => event.preventDefault());
  update();
}

function frontAxes() {
  const metric = DATA.metrics.find((own) => own.name === find("#front-metric").value);
  const [cost, score] = [find("#front-cost").value, scoreKey(metric)];
  const scored = DATA.models.filter((model) => valueOf(model, score) !== null && (isTrial(model) || find("#front-baselines").checked));
  const dots = scored.filter((model) => valueOf(model, cost) > 0);
  const logs = dots.map((model) => Math.log10(valueOf(model, cost)));
  const [low, high] = logs.length ? [Math.min(...logs), Math.max(...logs)] : [0, 1];
  const room = Math.max(0.07 * (high - low), 0.1);
  const levels = scored.filter((model) => !isTrial(model) && !dots.includes(model));
  // The axis reaches the best level line only: the others would squeeze the dots together.
  const rival = levels.toSorted(byCost(score)).at(metric.sign > 0 ? -1 : 0);
  const yRange = scoreRange([...dots, ...(rival ? [rival] : [])].map((model) => valueOf(model, score)));
  const beyond = levels.filter((model) => valueOf(model, score) < yRange[0] || valueOf(model, score) > yRange[1]);
  return { metric, cost, score, dots, beyond, levels: levels.filter((model) => !beyond.includes(model)), xRange: [low - room, high + room], yRange };
}

// The labels and the budget's shade, which change more often than the dots.
function frontMarks({ cost, score, dots, levels, xRange, yRange }) {
  const at = (model) => [Math.log10(valueOf(model, cost)), valueOf(model, score)];
  const annotations = [];
  const pick = MODELS.get(DATA.pick?.id);
  for (const model of new Set([pick, selected, ...dots.filter((own) => !isTrial(own))])) {
    if (!dots.includes(model)) continue;
    const [x, y] = at(model);
    const side = x < xRange[0] + 0.25 * (xRange[1] - xRange[0]) ? 1 : -1;
    const isAbove = model === pick || y < yRange[0] + 0.12 * (yRange[1] - yRange[0]);
    const text = model === pick ? `#${model.id}, default pick` : shortName(model);
    annotations.push(pointer(text, x, y, side * (model === pick ? 34 : 16), isAbove ? -28 : 32, model === selected));
  }
  // Level lines that lie close share a label, or theirs would cover each other.
  const clusters = [];
  for (const model of levels.toSorted(byCost(score))) {
    const last = clusters.at(-1);
    if (last && valueOf(model, score) - valueOf(last.at(-1), score) < 0.045 * last.length * (yRange[1] - yRange[0])) last.push(model);
    else clusters.push([model]);
  }
  for (const cluster of clusters) {
    const text = cluster.map((model) => inert(`${model.name} ${textOf(model, score)}`)).reverse().join("<br>");
    const place = { xref: "paper", x: 1, xanchor: "right", y: valueOf(cluster.at(-1), score), yanchor: "bottom" };
    annotations.push({ text, ...place, align: "right", showarrow: false, font: { size: 11 } });
  }
  const shapes = levels.map((model) => {
    const y = valueOf(model, score);
    return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, layer: "below", line: { color: colour("soft"), width: 1, dash: "dot" } };
  });
  if (Math.log10(budget[cost]) < xRange[1]) {
    const over = { x0: budget[cost], x1: 10 ** xRange[1], yref: "paper", y0: 0, y1: 1 };
    shapes.push({ type: "rect", ...over, layer: "below", fillcolor: colour("warm-tint"), line: { width: 0 }, label: { text: "over budget", textposition: "middle center" } });
  }
  return { annotations, shapes };
}

// Of many models that lie close together one stands for all, so that outliers stay.
function thinned(models, { cost, score, xRange, yRange }) {
  let kept = models;
  for (let cells = 160; kept.length > MOST_DOTS; cells *= 0.8) {
    const cell = (value, [low, high]) => Math.round((cells * (value - low)) / (high - low));
    const key = (model) => `${cell(Math.log10(valueOf(model, cost)), xRange)} ${cell(valueOf(model, score), yRange)}`;
    kept = [...new Map(models.map((model) => [key(model), model])).values()];
  }
  return kept;
}

function frontFigure() {
  const axes = frontAxes();
  const { metric, cost, score, dots, beyond, xRange, yRange } = axes;
  const worse = beyond.map((model) => `${model.name} ${textOf(model, score)}`);
  const [accent, grey] = [colour("accent"), colour("grey")];
  const having = (...states) => dots.filter((model) => states.includes(model.status));
  const others = having("stopped", "running", "completed");
  const shown = thinned(others, axes);
  find("#front-notes").textContent = [
    worse.length ? `Off the chart, and worse: ${listed(worse)}.` : "",
    shown.length < others.length ? "Where grey dots crowd, one stands for several. The table of all trials has each." : "",
  ].join(" ").trim();
  const tip = (model) => {
    const scores = [...new Set([metric, ...MAIN_METRICS])].map((own) => `${own.title} ${textOf(model, scoreKey(own))}`);
    return [`<b>${inert(model.name)}</b>`, ...[model.about, costLine(model), scores.join(" · ")].map(inert)].join("<br>");
  };
  const points = (name, models, marker = {}) => ({
    name,
    mode: "markers",
    x: models.map((model) => valueOf(model, cost)),
    y: models.map((model) => valueOf(model, score)),
    customdata: models.map((model) => model.id),
    hovertext: models.map(tip),
    hoverinfo: "text",
    marker,
  });
  const steps = [];
  for (const model of having("front", "completed").sort(byCost(cost))) {
    if (!steps.length || metric.sign * (valueOf(model, score) - valueOf(steps.at(-1), score)) > 0) steps.push(model);
  }
  const best = { ...points("Best at each cost", steps), mode: "lines", hoverinfo: "skip", line: { shape: "hv", color: accent, width: 1.5 } };
  best.x.push(10 ** xRange[1]);
  best.y.push(best.y.at(-1));
  const onFront = having("front");
  const few = onFront.length <= DATA.most_error_bars;
  const fill = onFront.map((model) => (model.rival === null ? accent : colour("card")));
  const front = points("Front", onFront, { color: fill, opacity: 1, size: few ? 10 : 6, line: { color: accent, width: 1.5 } });
  const reach = (end) => onFront.map((model) => Math.abs((model.intervals[metric.name]?.[end] ?? valueOf(model, score)) - valueOf(model, score)));
  front.error_y = { visible: few, symmetric: false, array: reach("high"), arrayminus: reach("low"), color: `${accent}55`, thickness: 1, width: 0 };
  const data = [
    points("Stopped", shown.filter((model) => model.status !== "completed"), { color: grey, size: 6, symbol: "x-thin", line: { color: grey, width: 1 } }),
    points("Beaten", shown.filter((model) => model.status === "completed"), { color: grey, size: few ? 7 : 4 }),
    best,
    points("Baselines", having("baseline"), { color: colour("ink"), size: 11, symbol: "diamond" }),
    front,
  ];
  const decades = xRange[1] - xRange[0];
  const ticks = decades > 2.5 ? { dtick: 1 } : decades > 0.7 ? { dtick: "D2", minorloglabels: "complete" } : { nticks: 5 };
  const xaxis = { type: "log", range: xRange, ...ticks, title: { text: `${titleOf(cost)}, on a log scale` }, exponentformat: cost === "params" ? "SI" : "none" };
  return { data, layout: { xaxis, yaxis: { range: yRange }, ...frontMarks(axes) } };
}

const drawFront = () => plot("front-plot", frontFigure, goToModel);
const markFront = () => replot("front-plot", () => frontMarks(frontAxes()));

function makeDevice() {
  if (DATA.pick) makeBudget();
  for (const control of findAll("#front select, #front input")) control.addEventListener("change", drawFront);
  followers.push(showModel, markFront);
  showModel();
  drawFront();
}
