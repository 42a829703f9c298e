// What a set's examples can be filtered and sorted by. A row is known by its position, i.

// For each row: the shares of runs that are right, in all and for the best and the worst model,
// and the chance that two runs of a model differ.
function measure(set, models) {
  const [right, most, least, seeds] = [0, 0, 1, 0].map((start) => new Float64Array(set.row.length).fill(start));
  for (const { votes, runs, right: answers } of models) {
    for (let i = 0; i < set.row.length; i++) {
      const share = votes[answers[set.label[i]]][i] / runs;
      let same = 0;
      for (const counts of votes) same += counts[i] * (counts[i] - 1);
      if (runs > 1) seeds[i] += 1 - same / (runs * (runs - 1));
      right[i] += share;
      most[i] = Math.max(most[i], share);
      least[i] = Math.min(least[i], share);
    }
  }
  return { right, most, least, seeds };
}

// A filter has its key in the address, a title, and choices of [value, text, test].
function modelFilter(model, { right, seeds }) {
  const choices = [
    ["right", "right in every run", (i) => right[i] === 1],
    ["most-right", "right in most runs", (i) => right[i] > 0.5],
    ["split", "runs disagree", (i) => seeds[i] > 0],
    ["most-wrong", "wrong in most runs", (i) => right[i] < 0.5],
    ["wrong", "wrong in every run", (i) => right[i] === 0],
  ];
  const filter = { key: `model.${model.name}`, title: model.title, colour: model.colour, counted: true };
  if (model.runs > 1) return { ...filter, choices };
  const same = new Map([["most-right", "right"], ["most-wrong", "wrong"]]);
  return { ...filter, same, choices: [["right", "right", choices[0][2]], ["wrong", "wrong", choices[4][2]]] };
}

function everyModelFilter({ most, least }) {
  const choices = [
    ["right", "all always right", (i) => least[i] === 1],
    ["split", "some right, some wrong", (i) => least[i] < 1 && most[i] > 0],
    ["wrong", "all always wrong", (i) => most[i] === 0],
  ];
  return { key: "models", title: "All models together", counted: true, choices };
}

// A row's code stands for a list of values, since a column of tags can give it several.
function sliceFilter({ name, values, lists, codes }) {
  const choices = values.map((value, n) => {
    const holds = lists.map((list) => list.includes(n));
    return [value, value, (i) => holds[codes[i]]];
  });
  return { key: `slice.${name}`, title: name, choices };
}

// [value, text, comparison] for each order, the usual one first.
function orders(set, whole, each) {
  const bySeeds = ({ seeds, right }) => (a, b) => seeds[b] - seeds[a] || right[a] - right[b];
  const byErrors = ({ right }) => (a, b) => right[a] - right[b];
  const gap = (i) => whole.most[i] - whole.least[i];
  const several = set.models.length > 1;
  const own = several ? set.models.map((model, n) => [model, each[n]]) : [];
  return [
    set.models.some(({ runs }) => runs > 1) && ["seeds", "disagreement between seeds", bySeeds(whole)],
    several && ["models", "disagreement between models", (a, b) => gap(b) - gap(a)],
    ["wrong", "most often wrong", byErrors(whole)],
    ["row", "order in the set", (a, b) => a - b],
    ...own.flatMap(([{ name, runs }, measured]) => [
      runs > 1 && [`seeds.${name}`, `${name}: seeds disagree`, bySeeds(measured)],
      [`wrong.${name}`, `${name}: most often wrong`, byErrors(measured)],
    ]),
  ].filter(Boolean);
}

function withFilters(set) {
  const whole = measure(set, set.models);
  const each = set.models.map((model) => measure(set, [model]));
  const labels = set.labels.map((label, n) => [label, label, (i) => set.label[i] === n]);
  const filters = [
    { key: "label", title: "Gold label", choices: labels },
    ...set.slices.map(sliceFilter),
    ...set.models.map((model, n) => modelFilter(model, each[n])),
    ...(set.models.length > 1 ? [everyModelFilter(whole)] : []),
  ];
  return { ...set, filters, orders: orders(set, whole, each) };
}

function choiceIn(query, { key, choices, same }) {
  const asked = same?.get(query.get(key)) ?? query.get(key);
  return choices.find(([value]) => value === asked);
}

// The rows that pass everything, and for each filter those that pass everything else.
function sift(set, query, wanted) {
  const isFound = (i) =>
    wanted.pattern.test(set.premise[i]) || wanted.pattern.test(set.hypothesis[i]) || wanted.isId(set.id[i]);
  const rows = [...set.row.keys()].filter((i) => !wanted || isFound(i));
  const tests = set.filters.map((filter) => choiceIn(query, filter)?.[2]);
  const passing = (but) => tests.reduce((kept, test, n) => (test && n !== but ? kept.filter(test) : kept), rows);
  const found = passing(-1);
  return { found, but: (n) => (tests[n] ? passing(n) : found) };
}
