// The selected model against any other: on each metric, in words, and on the photos.

const signed = (number) => (Math.abs(number) < 0.0005 ? "0.000" : `${number > 0 ? "+" : "−"}${Math.abs(number).toFixed(3)}`);

// `winner` is clearly better. `open` means that no interval can say, though there may be a `leader`.
function judge(one, other, metric) {
  const key = scoreKey(metric);
  if ([one, other].some((model) => valueOf(model, key) === null)) return { open: true, words: "Not scored for both", gap: "-" };
  const lead = textOf(one, key) - textOf(other, key); // Of the rounded scores, so that it adds up.
  const gap = signed(lead);
  const paired = pairedDifference(one, other, metric);
  if (!paired) return { open: true, gap, words: "Cannot tell: only completed trials are scored on every photo" };
  const { units, wins, losses, low, high } = paired;
  if (units && !wins && !losses && gap === "0.000") return { gap, words: "The same on every photo" };
  const winner = metric.sign * low > 0 && metric.sign * high > 0 ? one : metric.sign * low < 0 && metric.sign * high < 0 ? other : null;
  const [leader, ahead, behind] = (winner ?? (wins >= losses ? one : other)) === one ? [one, wins, losses] : [other, losses, wins];
  const noun = DATA.paired.metrics[metric.name].grouped ? "groups of photos" : units === 1 ? "photo" : "photos";
  const tally = `${shortName(leader)} is ahead on ${ahead} of ${units} ${noun}${behind ? `, and behind on ${behind}` : ""}`;
  if (low === undefined) return { open: true, leader: metric.sign * lead > 0 ? one : lead ? other : null, gap, words: "Too few photos to tell", tally };
  const words = winner ? `${shortName(winner)} is clearly better` : "No clear difference";
  return { winner, gap, words, tally, interval: `${signed(low)} to ${signed(high)}` };
}

function summarise(one, other, verdicts) {
  const costs = [one, other].map((model) => valueOf(model, DATA.cost));
  const [dear, cheap] = costs[1] > costs[0] && costs[0] ? [other, one] : [one, other];
  const times = Math.max(...costs) / Math.min(...costs);
  const unit = { gflops: "GFLOPs", params: "parameters", latency_ms: "time" }[DATA.cost];
  const price = times < 1.05 ? "about the same" : `${Number(times.toPrecision(2))} times the`;
  const opening = costs.every(Boolean) ? `${shortName(dear)} needs ${price} ${unit} ${times < 1.05 ? "as" : "of"} ${shortName(cheap)}. It` : shortName(dear);
  const titles = (wanted) => MAIN_METRICS.filter((metric) => wanted(verdicts.get(metric))).map((metric) => metric.title);
  const clauses = [
    ["clearly better on", titles((own) => own.winner === dear)],
    ["clearly worse on", titles((own) => own.winner === cheap)],
    ["not clearly different on", titles((own) => !own.winner && !own.open)],
    ["ahead, though that may be luck, on", titles((own) => own.open && own.leader === dear)],
    ["behind, though that may be luck, on", titles((own) => own.open && own.leader === cheap)],
  ].filter(([, names]) => names.length);
  if (!clauses.length) return `${opening} cannot be told apart from ${shortName(cheap)} with the scores that there are.`;
  return `${opening} is ${clauses.map(([words, names]) => `${words} ${listed(names)}`).join(", and ")}.`;
}

// The best model; for the best itself, the pick, the next cheaper of the front, or a baseline.
// One whose masks are in the page goes first.
function usualRival(model) {
  const cheaper = DATA.models.filter((own) => own.status === "front" && byCost("gflops")(own, model) < 0).sort(byCost("gflops"));
  const key = scoreKey(MAIN_METRICS[0]);
  const baselines = DATA.models.filter((own) => !isTrial(own)).sort((a, b) => MAIN_METRICS[0].sign * byCost(key)(b, a));
  const wishes = [MODELS.get(DATA.asked[1]), MODELS.get(DATA.ranking[0]), MODELS.get(DATA.pick?.id), ...cheaper.reverse(), ...baselines, ...DATA.models];
  const others = wishes.filter((own) => own && own !== model);
  return others.find(hasMasks) ?? others[0] ?? model;
}

function makeComparison() {
  const [first, second] = [find("#compare-one"), find("#compare-other")];
  const show = DATA.photos.length ? makeViewer() : () => {};
  let wished = null;

  function draw() {
    const [one, other] = [selected, wished && wished !== selected ? wished : usualRival(selected)];
    [first.value, second.value] = [one.id, other.id];
    const metrics = find("#compare-all").checked ? DATA.metrics : MAIN_METRICS;
    const verdicts = new Map(metrics.map((metric) => [metric, judge(one, other, metric)]));
    find("#compare-verdict").textContent = one === other ? "There is no other model to compare it with." : summarise(one, other, verdicts);
    const headings = [shortName(one), shortName(other), "Difference", ""].map((text) => element("th", "", text));
    const rows = [...verdicts].map(([metric, { winner, gap, words, tally, interval }]) =>
      element("tr", "",
        element("th", "", metric.title),
        ...[one, other].map((model) => element("td", model === winner ? "winner" : "", textOf(model, scoreKey(metric)))),
        element("td", "", gap, " ", element("small", "", interval ?? "")),
        element("td", "words", element(winner ? "b" : "span", "", words), " ", element("small", "", tally ?? "")),
      ),
    );
    find("#differences").replaceChildren(element("tr", "", element("td"), ...headings), ...rows);
    show(one, other);
  }

  for (const list of [first, second]) fillWithModels(list, DATA.models);
  first.addEventListener("change", () => select(Number(first.value)));
  second.addEventListener("change", () => {
    wished = MODELS.get(Number(second.value));
    draw();
  });
  find("#compare-all").addEventListener("change", draw);
  followers.push(draw);
  draw();
}
