// The browser's filters live in the address, as #examples?set=…, so that links and Back work.
// An entry of the history whose address is another section keeps them in its state.

const EXAMPLES = "#examples?";

// `changed(query, arrived)` gets each query; `arrived` says that the reader has just asked to see it.
// Returns the function that sets another.
function followAddress(changed) {
  let current = "";

  function apply(query, arrived) {
    current = query;
    document.querySelector("nav a[href^='#examples']").href = query ? EXAMPLES + query : "#examples";
    changed(new URLSearchParams(query), arrived);
  }

  function read() {
    const isNew = history.state === null;
    const named = location.hash.startsWith(EXAMPLES);
    const query = named ? location.hash.slice(EXAMPLES.length) : (history.state ?? current);
    history.replaceState(query, "");
    apply(query, isNew && named);
  }

  function go(filters, { replace = false, arrived = false } = {}) {
    const query = String(filters).replaceAll("%3A", ":").replaceAll("%40", "@");
    history[replace ? "replaceState" : "pushState"](query, "", EXAMPLES + query);
    apply(query, arrived);
  }

  window.addEventListener("popstate", read);
  // By itself, a link does nothing if the address is already its own.
  document.addEventListener("click", (event) => {
    const link = event.target.closest(`a[href^="${EXAMPLES}"]`);
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.getAttribute("href").slice(EXAMPLES.length), { arrived: true });
  });
  queueMicrotask(read);
  return go;
}
