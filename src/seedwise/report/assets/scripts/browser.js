// The example browser: its controls and its list show what the address says.

const PAGE = 10;
const byId = (id) => document.getElementById(`browser-${id}`);

function filterControl({ key, title, model, choices }) {
  const select = element("select", "", new Option("any", ""), ...choices.map(({ value, text }) => new Option(text, value)));
  select.name = key;
  select.autocomplete = "off";
  select.setAttribute("aria-label", title);
  if (model) select.style.borderLeft = `5px solid ${model.colour}`;
  return element("label", "", bdi(title), select);
}

// A model's two filters stay side by side.
function filterControls({ filters, models }) {
  const controlsOf = (model) => filters.filter((filter) => filter.model === model).map(filterControl);
  return [
    element("div", "of-rows", ...controlsOf(undefined)),
    ...models.map((model) => element("div", "of-model", ...controlsOf(model))),
  ];
}

// What the address asks for and this set lacks. It stays there, for a set that has it.
function unused(set, query, sort) {
  const used = new Set(["q", "parts", "page", ...set.filters.filter((f) => choiceIn(query, f)).map((f) => f.key)]);
  if (query.get("set") === set.on) used.add("set");
  if (query.get("sort") === sort) used.add("sort");
  const left = [...query].filter(([key]) => !used.has(key)).map(([key, value]) => [bdi(key.replace(".", " ")), " = ", bdi(value)]);
  return left.length ? ["Not applied, as it is not there for ", bdi(set.on), ": ", ...joined(left, "; "), "."] : [];
}

function showControls(set, query, sifted) {
  const selects = all("select", byId("filters"));
  set.filters.forEach((filter, n) => {
    const select = selects[n];
    select.selectedIndex = filter.choices.indexOf(choiceIn(query, filter)) + 1;
    select.classList.toggle("chosen", select.selectedIndex > 0);
    const rows = sifted.but(n);
    const texts = ["any", ...filter.choices.map(({ text }) => text)];
    [rows.length, ...filter.count(rows)].forEach((count, place) => {
      select.options[place].text = `${texts[place]} (${number(count)})`;
    });
  });
  if (byId("search").value !== (query.get("q") ?? "")) byId("search").value = query.get("q") ?? "";
  byId("parts").checked = query.has("parts");
}

// Findings count the rows of an average run, and a list has those of any run. This gives both.
// The rounding is that of `mean_count` in wording.py.
function averageRun(set, query, found) {
  const sentences = choicesByRun(set, query).map(({ model, runs, verb }) => {
    const mean = sum(found.map(runs)) / model.runs;
    const scale = mean < 1 ? 100 : 10;
    return ["An average run of ", bdi(model.name), ` ${verb} on ${number(Math.round(mean * scale) / scale)} of them.`];
  });
  return found.length ? joined(sentences, " ") : [];
}

// Returns the rows that pass the filters, in their order, and the page that is shown, from 1.
function showExamples(set, query) {
  const wanted = search(query.get("q") ?? "", query.has("parts"));
  const sifted = sift(set, query, wanted);
  showControls(set, query, sifted);
  const orders = ordersFor(set, query);
  const [sort, , order] = orders.find(([value]) => value === query.get("sort")) ?? orders[0];
  byId("sort").replaceChildren(...orders.map(([value, text]) => new Option(text, value, false, value === sort)));
  byId("unused").replaceChildren(...unused(set, query, sort));
  const found = sifted.found.sort(order);
  const pages = Math.max(1, Math.ceil(found.length / PAGE));
  const page = Math.min(pages, Math.max(1, parseInt(query.get("page")) || 1));
  const start = (page - 1) * PAGE;
  const shown = found.slice(start, start + PAGE);
  const among = set.row.length < set.of ? `, among the ${number(set.row.length)} of ${number(set.of)} in this file` : "";
  byId("count").textContent = (found.length
    ? `${number(start + 1)} to ${number(start + shown.length)} of ${number(found.length)} ${set.unit}${found.length > 1 ? "s" : ""}`
    : `No ${set.unit} matches`) + among;
  byId("average").replaceChildren(...averageRun(set, query, found));
  byId("edit").textContent = set.edit ?? "";
  byId("page").textContent = `Page ${number(page)} of ${number(pages)}`;
  byId("below").hidden = pages === 1;
  // A button that is really disabled would drop the keyboard's focus.
  for (const button of all("#browser [data-step]")) {
    button.setAttribute("aria-disabled", page === (button.dataset.step < 0 ? 1 : pages));
  }
  byId("save").setAttribute("aria-disabled", !found.length);
  byId("rows").replaceChildren(...shown.map((i) => example(set, i, wanted)));
  return { found, page };
}

function startBrowser() {
  const sources = all("#browser script");
  const names = sources.map(({ dataset }) => JSON.parse(dataset.on));
  const loaded = new Map();
  let query, set, list, isTyping = false;

  async function show(asked, arrived) {
    query = asked;
    // In a typed address, the + of a stress test's name arrives as a space.
    const typed = asked.get("set");
    const on = names.includes(typed) ? typed : names.find((name) => name.replaceAll("+", " ") === typed);
    if (on) asked.set("set", on);
    const source = sources[Math.max(0, names.indexOf(on))];
    byId("set").selectedIndex = sources.indexOf(source);
    if (!loaded.has(source)) loaded.set(source, unpack(source.textContent).json().then(withFilters));
    if (set?.on !== (on ?? names[0])) {
      byId("count").textContent = "Loading…";
      const other = await loaded.get(source);
      if (query !== asked) return;
      set = other;
      byId("filters").replaceChildren(...filterControls(set));
    }
    list = showExamples(set, query);
    if (arrived) {
      document.getElementById("examples").scrollIntoView();
      (byId("rows").firstChild ?? byId("count")).scrollIntoView({ block: "nearest" });
      byId("count").focus({ preventScroll: true });
    }
  }

  const go = followAddress(show);
  const chosenSet = () => names[byId("set").selectedIndex];
  const isEnabled = (button) => button.getAttribute("aria-disabled") === "false";

  // The letters of one search make one step back.
  function change(key, value) {
    const next = new URLSearchParams(query);
    next.set("set", chosenSet());
    next.delete("page");
    if (value) next.set(key, value);
    else next.delete(key);
    go(next, { replace: isTyping && key === "q" });
    isTyping = key === "q";
  }

  byId("controls").addEventListener("input", ({ target }) => {
    if (target === byId("set")) change("set", chosenSet());
    else change(target.name, target.type === "checkbox" && !target.checked ? "" : target.value);
  });
  byId("search").addEventListener("blur", () => (isTyping = false));
  window.addEventListener("popstate", () => (isTyping = false));
  byId("clear").addEventListener("click", () => go(new URLSearchParams({ set: chosenSet() })));
  byId("save").addEventListener("click", () => isEnabled(byId("save")) && saveExamples(set, list.found));
  for (const button of all("#browser [data-step]")) {
    button.addEventListener("click", () => {
      if (!isEnabled(button)) return;
      change("page", list.page + Number(button.dataset.step));
      if (!byId("below").contains(button)) return;
      byId("above").scrollIntoView();
      byId("count").focus({ preventScroll: true });
    });
  }
}

if (byId("set") && window.DecompressionStream) startBrowser();
else if (byId("set")) byId("count").textContent = "The examples need a browser from 2023 or later.";
