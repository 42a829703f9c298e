// The example browser: its controls and its list show what the address says.

const PAGE = 10;
const byId = (id) => document.getElementById(`browser-${id}`);

function filterControl({ key, title, colour, choices }) {
  const select = element("select", "", new Option("any", ""), ...choices.map(([value, text]) => new Option(text, value)));
  select.name = key;
  select.autocomplete = "off";
  select.setAttribute("aria-label", title);
  if (colour) select.style.borderLeft = `5px solid ${colour}`;
  return element("label", "", title, select);
}

function votesOf(set, model, i) {
  const given = model.answers.flatMap((answer, n) => {
    const text = `${model.votes[n][i]}\u00a0${answer}`;
    const right = n === model.right[set.label[i]];
    return model.votes[n][i] ? [", ", right ? element("b", "", `${text}\u00a0✓`) : text] : [];
  });
  const line = element("p", "", `${model.name}: `, ...given.slice(1));
  line.style.borderColor = model.colour;
  return line;
}

function example(set, i, wanted) {
  const slices = set.slices.flatMap(({ name, values, lists, codes, blank }) => {
    const own = lists[codes[i]].map((n) => values[n]).filter((value) => value !== blank);
    return own.length ? [` · ${name}: ${own.join(", ")}`] : [];
  });
  const id = wanted?.isId(set.id[i]) ? element("mark", "", set.id[i]) : set.id[i];
  const about = element("p", "about", element("b", "", set.labels[set.label[i]]), ...slices, " · id ", id);
  const texts = (set.unit === "pair" ? ["premise", "hypothesis"] : ["premise"])
    .map((name) => element("p", name, ...highlighted(set[name][i], wanted)));
  const votes = element("div", "votes", ...set.models.map((model) => votesOf(set, model, i)));
  const item = element("li", "", element("div", "pair", ...texts, about), votes);
  item.dataset.row = set.row[i];
  return item;
}

// What the address asks for and this set lacks. It stays there, for a set that has it.
function unused(set, query) {
  const used = new Set(["q", "parts", "page", ...set.filters.filter((f) => choiceIn(query, f)).map((f) => f.key)]);
  if (query.get("set") === set.on) used.add("set");
  if (set.orders.some(([value]) => value === query.get("sort"))) used.add("sort");
  return [...query].filter(([key]) => !used.has(key)).map(([key, value]) => `${key.replace(".", " ")} = ${value}`);
}

function showControls(set, query, sifted) {
  set.filters.forEach((filter, n) => {
    const select = all("select", byId("filters"))[n];
    select.selectedIndex = filter.choices.indexOf(choiceIn(query, filter)) + 1;
    select.classList.toggle("chosen", select.selectedIndex > 0);
    if (!filter.counted) return;
    const rows = sifted.but(n);
    [["", "any", () => true], ...filter.choices].forEach(([, text, test], place) => {
      select.options[place].text = `${text} (${number(rows.filter(test).length)})`;
    });
  });
  if (byId("search").value !== (query.get("q") ?? "")) byId("search").value = query.get("q") ?? "";
  byId("parts").checked = query.has("parts");
  const left = unused(set, query);
  byId("unused").textContent = left.length ? `Not applied, as it is not there for ${set.on}: ${left.join("; ")}.` : "";
}

// Returns the page that is shown, from 1.
function showExamples(set, query) {
  const wanted = search(query.get("q") ?? "", query.has("parts"));
  const sifted = sift(set, query, wanted);
  showControls(set, query, sifted);
  const [sort, , order] = set.orders.find(([value]) => value === query.get("sort")) ?? set.orders[0];
  byId("sort").value = sort;
  const found = sifted.found.sort(order);
  const pages = Math.max(1, Math.ceil(found.length / PAGE));
  const page = Math.min(pages, Math.max(1, parseInt(query.get("page")) || 1));
  const start = (page - 1) * PAGE;
  const shown = found.slice(start, start + PAGE);
  const among = set.row.length < set.of ? `, among the ${number(set.row.length)} of ${number(set.of)} in this file` : "";
  byId("count").textContent = (found.length
    ? `${number(start + 1)} to ${number(start + shown.length)} of ${number(found.length)} ${set.unit}${found.length > 1 ? "s" : ""}`
    : `No ${set.unit} fits`) + among;
  // A button that is really disabled would drop the keyboard's focus.
  byId("previous").setAttribute("aria-disabled", page === 1);
  byId("next").setAttribute("aria-disabled", page === pages);
  byId("rows").replaceChildren(...shown.map((i) => example(set, i, wanted)));
  return page;
}

function startBrowser() {
  const sources = all("#browser script");
  const loaded = new Map();
  let query, set, page, isTyping = false;

  async function show(asked, arrived) {
    query = asked;
    const source = sources.find(({ dataset }) => JSON.parse(dataset.on) === asked.get("set")) ?? sources[0];
    byId("set").selectedIndex = sources.indexOf(source);
    if (!loaded.has(source)) loaded.set(source, unpack(source.textContent).json().then(withFilters));
    if (set?.on !== JSON.parse(source.dataset.on)) {
      byId("count").textContent = "Loading…";
      const other = await loaded.get(source);
      if (query !== asked) return;
      set = other;
      byId("filters").replaceChildren(...set.filters.map(filterControl));
      byId("sort").replaceChildren(...set.orders.map(([value, text]) => new Option(text, value)));
    }
    page = showExamples(set, query);
    if (arrived) {
      document.getElementById("examples").scrollIntoView();
      (byId("rows").firstChild ?? byId("count")).scrollIntoView({ block: "nearest" });
      byId("count").focus({ preventScroll: true });
    }
  }

  const go = followAddress(show);
  const chosenSet = () => JSON.parse(sources[byId("set").selectedIndex].dataset.on);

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
  for (const [button, step] of [[byId("previous"), -1], [byId("next"), 1]]) {
    button.addEventListener("click", () => button.getAttribute("aria-disabled") === "false" && change("page", page + step));
  }
}

if (byId("set") && window.DecompressionStream) startBrowser();
else if (byId("set")) byId("count").textContent = "The examples need a browser from 2023 or later.";
