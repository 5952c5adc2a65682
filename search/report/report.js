// Text from the run enters the page through textContent only.
"use strict";

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// A row of buttons of which one is pressed. Returns a function that gives its value.
function makeSwitch(selector, changed) {
  const buttons = findAll(`${selector} button`);
  for (const button of buttons) {
    button.addEventListener("click", () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      changed(button.value);
    });
  }
  return () => find(`${selector} [aria-pressed=true]`).value;
}

function drawCharts() {
  const style = getComputedStyle(document.body);
  const [card, ink, soft, rule] = ["card", "ink", "soft", "rule"].map((name) =>
    style.getPropertyValue(`--${name}`).trim(),
  );
  const font = { family: style.fontFamily, size: 12, color: soft };
  const halo = ["1px 1px", "-1px 1px", "1px -1px", "-1px -1px"].map((at) => `${at} 1px ${card}`).join();
  const axis = { gridcolor: rule, zeroline: false, automargin: true, ticklabelstandoff: 4 };
  for (const chart of findAll(".chart")) {
    const { data, layout } = JSON.parse(chart.querySelector("script").textContent);
    for (const trace of data) trace.textfont = { color: ink, weight: 600, shadow: halo };
    const theme = {
      font,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
      margin: { l: 44, r: 14, t: 22, b: 44 },
      paper_bgcolor: card,
      plot_bgcolor: card,
      showlegend: false,
      hovermode: "closest",
      hoverlabel: { bgcolor: card, bordercolor: soft, align: "left", font: { ...font, color: ink } },
      // On a touch screen a drag has to scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    };
    Plotly.react(chart.querySelector(".plot"), data, theme, { responsive: true, displayModeBar: false });
  }
}

function makeTrialTable() {
  const { columns, rivals } = JSON.parse(find("#trial-data").textContent);
  const named = Object.fromEntries(columns.map((column) => [column.key, column]));
  const ids = named.trial_id.values;
  const status = named.status.values;
  const scopes = { front: ["front"], completed: ["front", "completed"] };
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const firstPage = 20;
  let sorted = named.gflops;
  let direction = 1;
  let limit = firstPage;

  function text(column, row) {
    const value = column.values[row];
    if (value === null || value === "") return "-";
    if (value === "front" && rivals[ids[row]] !== null) return `front ≈ #${rivals[ids[row]]}`;
    if (column.kind === "score") return value.toFixed(3);
    if (column.kind === "count") return short.format(value);
    const isFraction = typeof value === "number" && !Number.isInteger(value);
    return String(isFraction ? Number(value.toPrecision(3)) : value);
  }

  function compare(one, other) {
    const [a, b] = [sorted.values[one], sorted.values[other]];
    if (a === null || b === null) return (a === null) - (b === null); // Last, either way.
    return direction * ((a > b) - (a < b));
  }

  function heading(column) {
    const cell = element("th", column.isText ? "text" : "", "");
    const button = cell.appendChild(element("button", "", column.title));
    cell.scope = "col";
    if (column === sorted) cell.ariaSort = direction > 0 ? "ascending" : "descending";
    button.addEventListener("click", () => {
      direction = column === sorted ? -direction : column.kind === "score" ? -1 : 1;
      sorted = column;
      draw();
      find("#trial-table [aria-sort] button").focus();
    });
    return cell;
  }

  function line(row, shown) {
    const cells = shown.map((column) => {
      const look = column.kind === "status" ? status[row] : column.key.startsWith("test_") ? "test" : "";
      return element("td", `${look} ${column.isText ? "text" : ""}`, text(column, row));
    });
    const tr = element("tr", "", "");
    tr.append(...cells);
    return tr;
  }

  function draw() {
    const shown = columns.filter((column) => !column.extra || find("#trial-extra").checked);
    const words = find("#trial-filter").value.toLowerCase().split(/\s+/).filter(Boolean);
    const wanted = scopes[scope()];
    const matches = (row) =>
      words.every((word) => shown.some((column) => text(column, row).toLowerCase().includes(word)));
    const rows = [...ids.keys()]
      .filter((row) => (!wanted || wanted.includes(status[row])) && matches(row))
      .sort(compare);
    const top = element("tr", "", "");
    top.append(...shown.map(heading));
    find("#trial-table thead").replaceChildren(top);
    find("#trial-table tbody").replaceChildren(...rows.slice(0, limit).map((row) => line(row, shown)));
    find("#trial-count").textContent = `Showing ${Math.min(limit, rows.length)} of ${rows.length}.`;
    find("#trial-more").hidden = rows.length <= limit;
  }

  function restart() {
    limit = firstPage;
    draw();
  }

  for (const column of columns) column.isText = column.values.some((v) => typeof v === "string");
  if (matchMedia("(max-width: 700px)").matches) {
    // A phone shows about five columns, so the costs and scores go before the names.
    const leads = ({ key, extra }) => !extra && /^(trial_id$|gflops$|val_)/.test(key);
    columns.sort((one, other) => leads(other) - leads(one));
  }
  const scope = makeSwitch("#trial-scope", restart);
  find("#trial-filter").addEventListener("input", restart);
  find("#trial-extra").addEventListener("change", draw);
  find("#trial-more").addEventListener("click", () => {
    limit *= 4;
    draw();
  });
  draw();
}

function makeZoom() {
  const dialog = find("#zoom");
  dialog.addEventListener("click", () => dialog.close());
  for (const shot of findAll(".gallery .shot")) {
    shot.addEventListener("click", () => {
      dialog.style.cssText = shot.closest("tr").style.cssText;
      dialog.firstChild.replaceChildren(...[...shot.children].map((image) => image.cloneNode()));
      dialog.lastChild.textContent = shot.ariaLabel ?? shot.firstChild.alt;
      dialog.showModal();
    });
  }
}

for (const button of findAll(".command button")) {
  button.hidden = !navigator.clipboard; // Absent over plain http; a click still selects the text.
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.nextElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
makeSwitch("#stratum-metric", (chosen) =>
  findAll(".stratum").forEach((table, index) => (table.hidden = index !== Number(chosen))),
);
makeTrialTable();
makeZoom();
drawCharts();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
