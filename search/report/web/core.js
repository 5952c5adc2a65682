// What all sections share. Text from the run enters the page through textContent only.

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];

const DATA = JSON.parse(find("#data").textContent);
const MODELS = new Map(DATA.models.map((model) => [model.id, model]));
const PLACES = new Map(DATA.columns.map((column, place) => [column.key, place]));
const MAIN_METRICS = DATA.metrics.filter((metric) => metric.main);

const valueOf = (model, key) => model.values[PLACES.get(key)] ?? null;
const textOf = (model, key) => model.texts[PLACES.get(key)];
const titleOf = (key) => DATA.columns[PLACES.get(key)].title;
const scoreKey = (metric) => `${DATA.part}_${metric.name}`;
const isTrial = (model) => model.id >= 0;
const shortName = (model) => (isTrial(model) ? `#${model.id}` : model.name);
const listed = (words) => new Intl.ListFormat("en-GB").format(words);
const byCost = (key) => (one, other) => valueOf(one, key) - valueOf(other, key);

// `children` are elements or text.
function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function modelLink(model, href = "#model") {
  const link = Object.assign(element("a", "", shortName(model)), { href });
  link.dataset.model = model.id;
  return link;
}

// One model is selected, and every section follows it.
let selected = MODELS.get(DATA.asked[0] ?? DATA.pick?.id) ?? DATA.models[0];
const followers = [];

function select(id) {
  selected = MODELS.get(id);
  for (const follow of followers) follow();
}

function fillWithModels(list, models) {
  const groups = { front: "Front", baseline: "Baselines", completed: "Beaten", stopped: "Stopped", running: "Running", failed: "Failed" };
  for (const [status, label] of Object.entries(groups)) {
    const own = models.filter((model) => model.status === status);
    if (status === "front") own.sort(byCost("gflops"));
    const options = own.map((model) => {
      const facts = `${model.about} · ${textOf(model, "gflops")} GFLOPs`;
      return new Option(isTrial(model) ? `${model.name} · ${facts}` : model.name, model.id);
    });
    if (own.length) list.append(Object.assign(element("optgroup", "", ...options), { label }));
  }
}

// Buttons of which one is pressed. Returns a function that presses one.
function makeSwitch(selector, changed) {
  const buttons = findAll(`${selector} button`);
  function press(value) {
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === value);
    changed(value);
  }
  for (const button of buttons) button.addEventListener("click", () => press(button.value));
  return press;
}

function addCopyButton(box) {
  const code = box.querySelector("code");
  const button = Object.assign(element("button", "", "Copy"), { type: "button" });
  button.hidden = !navigator.clipboard; // Absent over plain http; a click still selects the text.
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  code.before(button);
  // A line may break between words, but not after the hyphen of a flag.
  code.replaceChildren(...code.textContent.split(/( )/).map((word) => (word === " " ? word : element("span", "", word))));
  return box;
}

const commandBox = (label, line) =>
  addCopyButton(element("div", "command", element("small", "", label), element("code", "", line)));
