// The table of all trials. Only the rows in view exist, so thousands scroll as fast as ten.

const ROW_HEIGHT = 34;
const ROWS_IN_VIEW = 16;
const SPARE_ROWS = 8;

// So that "unet" finds U-Net, and "mit-b0" finds mit_b0.
const bare = (text) => text.toLowerCase().replace(/[-_]/g, "");

function matcher(word) {
  if (/^#\d+$/.test(word)) return (model) => model.id === Number(word.slice(1));
  if (/^[\d.]+$/.test(word)) return (model) => model.id === Number(word) || model.words.includes(word);
  return (model) => (model.haystack ??= bare([model.name, model.about, model.status, ...model.words].join(" "))).includes(bare(word));
}

function makeTrialTable() {
  const box = find("#trial-box");
  const columns = DATA.columns.map((column, place) => ({ ...column, place }));
  const status = (model) => (model.rival === null ? model.status : `front ≈ #${model.rival}`);
  const cellText = (model, { key, place }) => (key === "status" ? status(model) : model.texts[place]);
  let [sorted, direction] = [columns[PLACES.get("gflops")], 1];
  let [scope, isScopeChosen] = [find("#trial-scope [aria-pressed=true]").value, false];
  let [rows, shown, first] = [[], [], null];

  for (const column of columns) {
    column.isText = DATA.models.some((model) => typeof model.values[column.place] === "string");
    // Fixed, or the columns would shift as other rows come into view.
    column.width = DATA.models.reduce((most, model) => Math.max(most, cellText(model, column).length), 0);
  }
  if (matchMedia("(max-width: 700px)").matches) {
    // A phone shows about five columns, so the costs and scores go before the names.
    const leads = ({ key, extra }) => !extra && /^(trial_id$|gflops$|val_)/.test(key);
    columns.sort((one, other) => leads(other) - leads(one));
  }

  function compare(one, other) {
    const [a, b] = [one.values[sorted.place], other.values[sorted.place]];
    if (a === null || b === null) return (a === null) - (b === null); // Last, either way.
    return direction * ((a > b) - (a < b));
  }

  function heading(column) {
    const button = element("button", "", column.title);
    const cell = Object.assign(element("th", column.isText ? "text" : "", button), { scope: "col" });
    cell.style.minWidth = `calc(${Math.min(column.width, 40) * (column.isText ? 0.82 : 1)}ch + 20px)`;
    if (column === sorted) cell.ariaSort = direction > 0 ? "ascending" : "descending";
    button.addEventListener("click", () => {
      direction = column === sorted ? -direction : column.kind === "score" ? -1 : 1;
      sorted = column;
      restart();
      find("#trial-table [aria-sort] button").focus();
    });
    return cell;
  }

  function line(model) {
    const cells = shown.map((column) => {
      const look = column.key === "status" ? model.status : column.key.startsWith("test_") ? "test" : "";
      const content = column.key === "trial_id" ? modelLink(model) : cellText(model, column);
      return element("td", `${look} ${column.isText || column.key === "trial_id" ? "text" : ""}`, content);
    });
    const row = element("tr", model === selected ? "selected" : "", ...cells);
    row.addEventListener("click", ({ target }) => target.closest("a") || goToModel(model.id));
    return row;
  }

  function drawRows(anew = true) {
    const start = Math.max(SPARE_ROWS * (Math.floor(box.scrollTop / ROW_HEIGHT / SPARE_ROWS) - 1), 0);
    if (start === first && !anew) return;
    first = start;
    const end = Math.min(start + ROWS_IN_VIEW + 3 * SPARE_ROWS, rows.length);
    const gap = (count) => Object.assign(element("tr", "gap"), { style: `height: ${count * ROW_HEIGHT}px` });
    find("#trial-table tbody").replaceChildren(gap(start), ...rows.slice(start, end).map(line), gap(rows.length - end));
  }

  function restart() {
    const tests = find("#trial-filter").value.replace(/#\s+/g, "#").split(/[\s,]+/).filter(Boolean).map(matcher);
    const inScope = (model) => scope === "all" || ["front", "baseline"].includes(model.status);
    rows = DATA.models.filter((model) => inScope(model) && tests.every((test) => test(model))).sort(compare);
    shown = columns.filter((column) => !column.extra || find("#trial-extra").checked);
    find("#trial-table thead").replaceChildren(element("tr", "", ...shown.map(heading)));
    find("#trial-count").textContent = `${rows.filter(isTrial).length} of ${DATA.models.filter(isTrial).length} trials`;
    box.scrollTop = 0;
    drawRows();
  }

  const pressScope = makeSwitch("#trial-scope", (value) => {
    scope = value;
    restart();
  });
  find("#trial-scope").addEventListener("click", () => (isScopeChosen = true));
  // Whoever types "stopped" has not asked to look among the front alone.
  find("#trial-filter").addEventListener("input", () => (isScopeChosen ? restart() : pressScope("all")));
  find("#trial-extra").addEventListener("change", restart);
  box.style.setProperty("--row", `${ROW_HEIGHT}px`);
  box.style.maxHeight = `${(ROWS_IN_VIEW + 0.5) * ROW_HEIGHT}px`;
  box.addEventListener("scroll", () => drawRows(false));
  followers.push(drawRows);
  restart();
}
