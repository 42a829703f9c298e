"use strict";
// Users' text reaches the page only through textContent.

const PAGE = 10;
const byId = (id) => document.getElementById(`browser-${id}`);
const number = (value) => value.toLocaleString("en");

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function fill(select, first, names, sorted) {
  const options = names.map((name, position) => new Option(name, position));
  if (sorted) options.sort((a, b) => a.text.localeCompare(b.text, "en", { numeric: true }));
  select.replaceChildren(new Option(first, ""), ...options);
  return select;
}

async function unpack(source) {
  const text = atob(source.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const set = await new Response(stream).json();
  set.of = Number(source.dataset.of);
  set.text = set.row.map((_, i) => `${set.premise[i]}\n${set.hypothesis[i]}`.toLowerCase());
  return set;
}

// For each row: the share of runs that are right, the chance that two runs of a model differ,
// and the gap between the models that are most and least often right.
function measure(set, models) {
  const [right, seeds, gap] = [0, 0, 0].map(() => new Float64Array(set.row.length));
  const split = new Uint8Array(set.row.length);
  for (let i = 0; i < set.row.length; i++) {
    let least = 1, most = 0;
    for (const { votes, runs, right: answers } of models) {
      const share = votes[answers[set.label[i]]][i] / runs;
      let same = 0;
      for (const counts of votes) same += counts[i] * (counts[i] - 1);
      if (runs > 1) seeds[i] += 1 - same / (runs * (runs - 1));
      right[i] += share;
      least = Math.min(least, share);
      most = Math.max(most, share);
    }
    right[i] /= models.length;
    gap[i] = most - least;
    split[i] = seeds[i] > 0 || gap[i] > 0;
  }
  return { right, seeds, gap, split };
}

function startBrowser() {
  const sources = document.querySelectorAll("#browser script");
  const unpacked = new Map();
  let set, measured, filters = [], found = [], start = 0;

  async function open() {
    const chosen = byId("set").value;
    byId("count").textContent = "Loading…";
    if (!unpacked.has(chosen)) unpacked.set(chosen, unpack(sources[chosen]));
    const loaded = await unpacked.get(chosen);
    if (chosen !== byId("set").value) return;
    set = loaded;
    fill(byId("label"), "any", set.labels);
    fill(byId("model"), "all models", set.models.map((model) => model.name));
    filters = set.filters.map(({ values }) => fill(element("select"), "any", values, true));
    byId("filters").replaceChildren(
      ...filters.map((select, n) => element("label", "", set.filters[n].name, select)),
    );
    judge();
  }

  function judge() {
    const model = byId("model").value;
    measured = measure(set, model ? [set.models[model]] : set.models);
    select();
  }

  function select() {
    const { right, seeds, gap, split } = measured;
    const words = byId("search").value.toLowerCase().trim();
    const wanted = [[set.label, byId("label")], ...filters.map((s, n) => [set.filters[n].codes, s])]
      .filter(([, control]) => control.value !== "")
      .map(([codes, control]) => [codes, Number(control.value)]);
    const outcome = {
      "": () => true,
      split: (i) => split[i],
      wrong: (i) => right[i] === 0,
      right: (i) => right[i] === 1,
    }[byId("outcome").value];
    const order = {
      seeds: (a, b) => seeds[b] - seeds[a] || right[a] - right[b],
      models: (a, b) => gap[b] - gap[a],
      wrong: (a, b) => right[a] - right[b],
      row: () => 0,
    }[byId("sort").value];
    found = [...set.row.keys()]
      .filter((i) => wanted.every(([codes, code]) => codes[i] === code) && outcome(i))
      .filter((i) => set.text[i].includes(words))
      .sort(order);
    show(0);
  }

  function show(first) {
    start = first;
    const shown = found.slice(start, start + PAGE);
    const among = set.row.length < set.of ? `, among the ${number(set.row.length)} of ${number(set.of)} in this file` : "";
    byId("count").textContent = (found.length
      ? `${number(start + 1)} to ${number(start + shown.length)} of ${number(found.length)} ${set.unit}${found.length > 1 ? "s" : ""}`
      : `No ${set.unit} fits`) + among;
    byId("previous").disabled = start === 0;
    byId("next").disabled = start + PAGE >= found.length;
    byId("rows").replaceChildren(...shown.map(describe));
  }

  function describe(i) {
    const slices = set.filters
      .filter(({ codes }) => codes[i] >= 0)
      .map(({ name, values, codes }) => ` · ${name}: ${values[codes[i]]}`);
    const about = element("p", "about", element("b", "", set.labels[set.label[i]]), ...slices, ` · id ${set.id[i]}`);
    const second = set.unit === "pair" ? [element("p", "hypothesis", set.hypothesis[i])] : [];
    const pair = element("div", "pair", element("p", "premise", set.premise[i]), ...second, about);
    const votes = set.models.map((model) => {
      const given = model.answers.flatMap((answer, n) => {
        const text = `${model.votes[n][i]}\u00a0${answer}`;
        const right = n === model.right[set.label[i]];
        return model.votes[n][i] ? [", ", right ? element("b", "", `${text}\u00a0✓`) : text] : [];
      });
      const line = element("p", "", `${model.name}: `, ...given.slice(1));
      line.style.borderColor = model.colour;
      return line;
    });
    const item = element("li", "", pair, element("div", "votes", ...votes));
    item.dataset.row = set.row[i];
    return item;
  }

  document.querySelector("#browser .controls").addEventListener("input", ({ target }) => {
    if (target === byId("set")) open();
    else if (set) (target === byId("model") ? judge : select)();
  });
  byId("previous").addEventListener("click", () => show(start - PAGE));
  byId("next").addEventListener("click", () => show(start + PAGE));
  if (window.DecompressionStream) open();
  else byId("count").textContent = "The examples need a browser from 2023 or later.";
}

if (byId("set")) startBrowser();

for (const button of document.querySelectorAll(".subcases button")) {
  button.addEventListener("click", () => {
    const open = button.getAttribute("aria-expanded") !== "true";
    button.setAttribute("aria-expanded", open);
    for (const row of button.closest("tbody").querySelectorAll(".template")) row.hidden = !open;
  });
}

// A mark's description becomes its tooltip.
document.addEventListener("mouseover", ({ target }) => {
  if (!target.matches?.(".panel path[aria-label]:empty")) return;
  const title = document.createElementNS("http://www.w3.org/2000/svg", "title");
  title.textContent = target.getAttribute("aria-label");
  target.append(title);
});

// Paper cannot be unfolded, so all but very long tables are printed.
window.addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")].filter((d) => d.dataset.rows <= 40);
  for (const details of folded) details.open = true;
  window.addEventListener("afterprint", () => folded.forEach((d) => (d.open = false)), { once: true });
});
