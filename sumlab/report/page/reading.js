
// Shows one example, and what lies behind the word or phrase that the reader points at.

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const figure = (value, { decimals }) => value.toFixed(decimals);

let article, atRest; // The article, and how it is marked while nothing is pointed at.
let pointed = null;
let pinned = false; // A click or the keyboard pins a word. The mouse alone shows it in passing.

// The text with the places where the search's pattern is `found`, counted in code points.
function searched(given, pattern) {
  const points = (index) => Array.from(given.text.slice(0, index)).length;
  const matches = pattern ? [...given.text.matchAll(pattern)].slice(0, 100) : [];
  return { ...given, found: matches.map((m) => [points(m.index), points(m.index + m[0].length)]) };
}

function card(title, facts, summary) {
  return element("article", summary.scores ? "" : "given",
    element("div", "heading", element("h3", "", title), element("span", "details", ...facts)),
    summary.text.trim() ? markSummary(summary, point) : element("div", "omitted", "Empty."));
}

function doubts({ text, unsupported }, { entailment }) {
  if (!unsupported.length) return [];
  const characters = Array.from(text);
  const items = unsupported.map(([start, end, reason]) => {
    const opening = characters.slice(start, Math.min(end, start + 40)).join("");
    const quoted = end > start + 40 ? `${opening.replace(/\s+\S*$/, "")} …` : opening;
    return element("li", "", element("q", "", quoted), `: ${reason}`);
  });
  const title = `Unsupported, by ${entailment ? "entailment" : "names and numbers"}`;
  return [element("div", "doubts", element("strong", "", title), element("ul", "", ...items))];
}

// `shown` lists the systems by number, and `metric` is the one that the examples are sorted by.
function showExample({ dataset, example, shown, metric, pattern }) {
  const { query, references, referenceCount, outputs } = example;
  const cards = references.map((reference, number) => {
    const facts = referenceCount > 1 ? [`${number + 1} of ${referenceCount}`] : [];
    return card("Reference", facts, searched(reference, pattern));
  });
  if (query) cards.unshift(card("Query", [], searched({ ...query, copied: [], novel: [] }, pattern)));
  for (const index of shown) {
    const [system, output] = [dataset.systems[index], outputs[index]];
    const facts = dataset.metrics.flatMap((one, m) => {
      if (output.scores[m] === null || !(one.usual || m === metric)) return [];
      return element(m === metric ? "strong" : "span", "", `${one.name} ${figure(output.scores[m], one)}`);
    });
    if (system.seed !== null) facts.push(element("span", "", `seed ${system.seed}`));
    const spaced = facts.flatMap((fact) => [" · ", fact]).slice(1);
    cards.push(card(system.name, spaced, searched(output, pattern)));
    cards.at(-1).append(...doubts(output, system));
  }
  byId("summaries").replaceChildren(...cards);

  const methods = new Set(shown.map((index) => dataset.systems[index].entailment));
  byId("method").textContent = [...methods].map((entailment) => (entailment
    ? "not entailed by the article"
    : "has a name or number that the article lacks (entailment was not run)")).join(", or ");
  const traced = shown.some((index) => outputs[index].steps);
  const elsewhere = dataset.examples.filter((one) => shown.some((i) => one.outputs[i].steps)).length;
  byId("shading").hidden = !traced;
  byId("hint").textContent = traced
    ? "Point at a pointer model’s word, click it, or reach it with Tab and the arrow keys, to see "
      + "its p_gen and attention. What the model did not read is pale."
    : "Point at a copied phrase, click it, or reach it with Tab and the arrow keys, to find it in "
      + `the article.${elsewhere ? ` Attention is kept for ${counted(elsewhere, "other example")}.` : ""}`;

  byId("id").textContent = example.id;
  article = searched(example.article, pattern);
  atRest = { name: dataset.systems[shown[0]]?.name, copied: outputs[shown[0]]?.copied };
  clear();
  byId("article").scrollTop = 0;
  reveal(byId("article").querySelector(".found"));
}

function markFor(name, behind) {
  byId("marked").textContent = name ? `marked for ${name}` : "";
  byId("article").replaceChildren(...markArticle(article, behind));
}

function clear() {
  pointed?.classList.remove("pointed");
  [pointed, pinned] = [null, false];
  byId("pointer").className = byId("article").style.maxHeight = "";
  byId("readout").replaceChildren();
  markFor(atRest.name, { copied: atRest.copied });
}

function point(unit, behind, how) {
  if (how === "hover" && (pinned || unit === pointed)) return;
  if (how === "click" && pinned && unit === pointed) return clear();
  pointed?.classList.remove("pointed");
  [pointed, pinned] = [unit, how !== "hover"];
  unit.classList.add("pointed");
  byId("pointer").className = pinned ? "pinned" : behind.step ? "passing" : "";
  byId("readout").replaceChildren(...describe(article, unit.textContent, behind));
  markFor(unit.closest("article").querySelector("h3").textContent, behind);
  reveal(byId("article").querySelector(".most") ?? byId("article").querySelector(".copied"));
}

// Scrolls the article, and never the page, until the mark is in the part of it that is on screen.
function reveal(mark) {
  if (!mark) return;
  const pane = byId("article");
  pane.style.maxHeight = "";
  const [box, line] = [pane.getBoundingClientRect(), mark.getClientRects()[0]];
  const top = Math.max(box.top, 0);
  const bottom = Math.min(box.bottom, innerHeight - (pointed ? byId("pointer").offsetHeight : 0));
  if (line.top >= top && line.bottom <= bottom) return;
  const room = bottom - top > 60 ? bottom - top : box.height;
  // The pane must end on screen, or its last lines could not be scrolled into sight.
  if (box.top > 0) pane.style.maxHeight = `${room}px`;
  pane.scrollTop += line.top - top - room / 3;
}

byId("clear").addEventListener("click", () => {
  pointed?.focus({ preventScroll: true }); // The button is about to vanish with the focus.
  clear();
});
addEventListener("keydown", ({ key }) => key === "Escape" && pointed && clear());
byId("summaries").addEventListener("click", ({ target }) => pointed && !target.closest(".unit") && clear());
byId("summaries").addEventListener("mouseleave", () => pointed && !pinned && clear());
