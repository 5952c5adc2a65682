// plotly.js in the page's colours. Charts are drawn one at a time, and only near the screen.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
// Plotly reads tags in any text.
const inert = (text) => text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]);

const drawings = new Map(); // By chart: how it was last drawn, for when the colours change.
const outdated = new Map(); // By chart: the work that brings it up to date.
let isScheduled = false;

// The first drawing takes longest, so it is done a whole screen ahead.
function isNear(id) {
  const chart = document.getElementById(id);
  const { top, bottom } = chart.getBoundingClientRect();
  const ahead = chart.data ? 100 : innerHeight;
  return top < innerHeight + ahead && bottom > -ahead;
}

function workOff(id) {
  const work = outdated.get(id);
  outdated.delete(id);
  work();
}

// The text changes first. The page is marked as busy until no chart near the screen is outdated.
function schedule() {
  if (isScheduled || !outdated.size) return;
  document.body.ariaBusy = isScheduled = true;
  requestAnimationFrame(() => setTimeout(() => {
    document.body.ariaBusy = isScheduled = false;
    const id = [...outdated.keys()].find(isNear);
    if (id === undefined) return;
    workOff(id);
    schedule();
  }));
}

// Changes only some of a chart's layout, which is quicker than drawing it anew.
function replot(id, changes) {
  if (!outdated.has(id)) outdated.set(id, () => Plotly.relayout(id, changes()));
  schedule();
}

// `figure` returns {data, layout}. `clicked` gets the `customdata` of a point.
function plot(id, figure, clicked) {
  drawings.set(id, () => plot(id, figure, clicked));
  outdated.set(id, () => {
    const { data, layout } = figure();
    const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("soft") };
    const axis = { gridcolor: colour("rule"), zeroline: false, ticklabelstandoff: 4 };
    const theme = {
      font,
      // Fixed, since finding margins draws a chart twice.
      margin: { l: 50, r: 16, t: layout.showlegend ? 30 : 14, b: 48, autoexpand: false },
      paper_bgcolor: colour("card"),
      plot_bgcolor: colour("card"),
      showlegend: false,
      hovermode: "closest",
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("soft"), align: "left", font: { ...font, color: colour("ink") } },
      // On a touch screen a drag has to scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
    };
    const chart = document.getElementById(id);
    const isNew = !chart.data;
    Plotly.react(chart, data, theme, { responsive: true, displayModeBar: false, doubleClick: "reset", showTips: false });
    if (isNew && clicked) chart.on("plotly_click", ({ points }) => clicked(points[0].customdata));
  });
  schedule();
}

// An axis for scores. It stays above 0 where they do, and runs to 1 where all are 0.
function scoreRange(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  if (!values.length || (low >= 0 && high < 0.0005)) return [-0.03, 1];
  const span = Math.max(high - low, 0.02);
  return [low < 0 ? low - 0.08 * span : Math.max(low - 0.08 * span, -0.03 * span), high + 0.14 * span];
}

// A label that points at its dot, so that it cannot be taken for a neighbour's.
function pointer(text, x, y, ax, ay, isSelected) {
  const arrow = isSelected ? { arrowcolor: colour("warm"), arrowwidth: 2, arrowhead: 6, arrowsize: 1.5 } : { arrowcolor: colour("soft"), arrowwidth: 1, arrowhead: 0, standoff: 5 };
  return { text: inert(text), x, y, ax, ay, bgcolor: colour("card"), font: { color: colour(isSelected ? "warm-ink" : "soft"), weight: 600 }, ...arrow };
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawings.forEach((draw) => draw()));
for (const event of ["scroll", "resize"]) addEventListener(event, schedule);
addEventListener("beforeprint", () => [...outdated.keys()].forEach(workOff));
