// The card of the selected model: its scores, a picture and its commands.

function costLine(model) {
  const known = DATA.columns.filter(({ key, unit }) => unit && valueOf(model, key) !== null);
  return known.map(({ key, unit }) => `${textOf(model, key)} ${unit}`).join(" · ");
}

function standing(model) {
  if (model.rival !== null) return ["It is not clearly better than the cheaper ", modelLink(MODELS.get(model.rival)), "."];
  if (["front", "baseline"].includes(model.status)) return [];
  const lacking = model.commands.length || model.status === "running" ? "" : " Its weights were not kept.";
  if (model.status === "completed") return [`Another model is as good in every score, and costs no more.${lacking}`];
  return [`${whyItEnded(model)}${model.status === "failed" ? "" : lacking}`];
}

function whyItEnded(model) {
  const unrecorded = { running: "It is still running.", failed: "It failed with an error.", stopped: "It was stopped. This run did not record why." };
  return model.reason ?? unrecorded[model.status] ?? "It completed its training.";
}

function showModel() {
  const part = (selector) => find(`#model ${selector}`);
  const model = selected;
  const states = { front: "On the front", completed: "Beaten", stopped: "Stopped", failed: "Failed", running: "Running", baseline: "Baseline" };
  const badges = [states[model.status]];
  if (model.id === DATA.pick?.id) badges.push("Default pick");
  if (model.id === DATA.ranking[0] && DATA.part === "val") badges.push(`Best ${MAIN_METRICS[0].title}`);
  part(".badges").replaceChildren(...badges.map((badge) => element("span", "badge", badge)));
  part("h3").replaceChildren(model.name, " ", element("small", "", model.about));
  part(".cost").textContent = costLine(model);

  const cell = (metric, split) => {
    const margin = split === DATA.part && model.intervals[metric.name]?.margin;
    return element("td", "", element("b", "", textOf(model, `${split}_${metric.name}`)), margin ? element("small", "", ` ±${margin}`) : "");
  };
  part(".scores").replaceChildren(
    element("tr", "", element("td"), element("th", "", "Validation"), element("th", "", "Test")),
    ...MAIN_METRICS.map((metric) => element("tr", "", element("th", "", metric.title), cell(metric, "val"), cell(metric, "test"))),
  );
  part(".doubt").replaceChildren(...standing(model));
  part(".preview").hidden = !hasMasks(model);
  if (hasMasks(model)) showMasks(part(".pane"), DATA.photos[0], model);
  part(".for-trials")?.toggleAttribute("hidden", !isTrial(model));
  const lacksMasks = DATA.photos.length && !hasMasks(model) && (model.commands.length || !isTrial(model));
  part(".commands").replaceChildren(...(lacksMasks ? withoutMasks(model) : []), ...model.commands.map((own) => commandBox(...own)));
}

// Brings the card into view, unless it is there already.
function goToModel(id) {
  select(id);
  const { top } = find("#model").getBoundingClientRect();
  if (top < -150 || top > innerHeight / 2) location.assign("#model");
}
