// Each section that the page has comes to life.

findAll(".command").forEach(addCopyButton);
if (find("#device")) makeDevice();
if (find("#compare")) makeComparison();
if (find("#story")) makeStory();
if (find("#mattered")) drawProgress();
makeTrialTable();
makeSwitch("#stratum-metric", (metric) => findAll(".stratum").forEach((table) => (table.hidden = table.dataset.metric !== metric)));
document.addEventListener("click", ({ target }) => {
  const link = target.closest("[data-model]");
  if (link) select(Number(link.dataset.model));
});
