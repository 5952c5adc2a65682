// The paired bootstrap of any two models, on the resamples that `segfront front` uses.

const unpacked = new Map();

function unpack(base64, Kind) {
  if (!unpacked.has(base64)) {
    const text = atob(base64);
    const bytes = new Uint8Array(text.length);
    for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
    unpacked.set(base64, new Kind(bytes.buffer));
  }
  return unpacked.get(base64);
}

// The sums and counts of a model's scores in each unit: a photo, or a group of them.
function unitScores(model, metric) {
  const own = DATA.paired.metrics[metric.name];
  const place = DATA.paired.ids.indexOf(model.id);
  if (!own || place < 0) return null;
  const row = (base64, index) => unpack(base64, Float32Array).subarray(index * own.units, (index + 1) * own.units);
  return { sums: row(own.sums, place), counts: row(own.counts, own.which[place]) };
}

function resampledMeans({ sums, counts }) {
  const units = sums.length;
  const draws = unpack(DATA.paired.draws[units], Uint8Array);
  const total = (values) => values.reduce((sum, value) => sum + value, 0);
  return Float64Array.from({ length: DATA.paired.resamples }, (_, resample) => {
    let [sum, count] = [0, 0];
    for (let unit = 0; unit < units; unit++) {
      sum += draws[resample * units + unit] * sums[unit];
      count += draws[resample * units + unit] * counts[unit];
    }
    return count ? sum / count : total(sums) / total(counts);
  });
}

// Of `one` less `other`: on how many units each is ahead, and the interval if there are enough.
function pairedDifference(one, other, metric) {
  const [a, b] = [unitScores(one, metric), unitScores(other, metric)];
  if (!a || !b) return null;
  const shared = [...a.sums.keys()].filter((unit) => a.counts[unit] && b.counts[unit]);
  const gains = shared.map((unit) => metric.sign * (a.sums[unit] / a.counts[unit] - b.sums[unit] / b.counts[unit]));
  const result = { units: shared.length, wins: gains.filter((gain) => gain > 0).length, losses: gains.filter((gain) => gain < 0).length };
  if ([a, b].some(({ counts }) => counts.filter(Boolean).length < DATA.paired.fewest)) return result;
  const theirs = resampledMeans(b);
  const differences = resampledMeans(a).map((mean, resample) => mean - theirs[resample]).sort();
  return { ...result, low: differences[DATA.paired.cut], high: differences.at(-1 - DATA.paired.cut) };
}
