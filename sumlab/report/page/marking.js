// Turns text and offsets into elements. Text only ever goes into text nodes.
// Offsets count code points, as Python does, so each text is first split into those.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// The characters from `start` to `end`, cut wherever one of the ranges begins or ends.
function paint(characters, ranges, start = 0, end = characters.length) {
  const inner = ranges.flatMap((range) => [range.start, range.end]);
  const cuts = [...new Set([start, end, ...inner.filter((cut) => start < cut && cut < end)])];
  cuts.sort((a, b) => a - b);
  return cuts.slice(1).map((stop, index) => {
    const text = characters.slice(cuts[index], stop).join("");
    const over = ranges.filter((range) => range.start <= cuts[index] && stop <= range.end);
    if (!over.length) return text;
    const span = element("span", over.map((range) => range.kind).join(" "), text);
    for (const { weight } of over) if (weight) span.style.setProperty("--weight", weight);
    return span;
  });
}

const rangesOf = (kind, spans = []) => spans.map(([start, end]) => ({ kind, start, end }));

function omission({ omitted }) {
  if (!omitted) return [];
  return [element("span", "omitted", ` … ${omitted.toLocaleString("en")} more characters`)];
}

// A summary's marked text. Its units, which can be pointed at, are a traced model's words or else
// the copied phrases. They make one tab stop, within which the arrow keys move. `point` gets a unit,
// what lies behind it, and how it was reached: by "hover", "click" or "focus".
function markSummary(summary, point) {
  const characters = Array.from(summary.text);
  const kinds = ["copied", "novel", "unsupported", "found", "required"];
  const marks = kinds.flatMap((kind) => rangesOf(kind, summary[kind]));
  const box = element("div", summary.steps ? "text traced" : "text");
  box.dir = "auto";
  const units = [];
  let done = 0;
  for (const span of summary.steps ?? summary.copied) {
    const [start, end] = span;
    const unit = element("span", "unit", ...paint(characters, marks, start, end));
    unit.tabIndex = units.length ? -1 : 0;
    if (summary.steps) unit.style.setProperty("--p-gen", span[2] ?? 0);
    const behind = summary.steps ? { step: span, read: summary.read } : { copied: [span] };
    // Not on entering: scrolling under a resting pointer would take the place of a keyboard's word.
    unit.addEventListener("mousemove", () => point(unit, behind, "hover"));
    unit.addEventListener("click", () => point(unit, behind, "click"));
    unit.addEventListener("focus", () => {
      for (const other of units) other.tabIndex = other === unit ? 0 : -1;
      if (unit.matches(":focus-visible")) point(unit, behind, "focus"); // Or else a click follows.
    });
    box.append(...paint(characters, marks, done, start), unit);
    units.push(unit);
    done = end;
  }
  box.append(...paint(characters, marks, done), ...omission(summary));
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter") event.target.click();
    const at = units.indexOf(event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: units.length - 1 }[event.key];
    if (to === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    units[to]?.focus();
  });
  return box;
}

// The article, with what lies behind a whole summary or one unit of it.
function markArticle(article, { copied = [], step, read }) {
  const characters = Array.from(article.text);
  const ranges = (step?.[3] ?? []).map(([start, end, weight], rank) => {
    return { kind: rank ? "attended" : "attended most", start, end, weight };
  });
  ranges.push(...rangesOf("copied", copied.map((copy) => copy.slice(2))), ...rangesOf("found", article.found));
  if (read) ranges.push({ kind: "unread", start: read, end: characters.length });
  return [...paint(characters, ranges), ...omission(article)];
}

// The same in words and numbers.
function describe(article, word, { copied, step }) {
  const characters = Array.from(article.text);
  const beyond = "past the part shown";
  if (!step) {
    const where = copied[0][2] < characters.length ? "underlined" : beyond;
    return [element("div", "", `The first place where the article has this phrase is ${where}.`)];
  }
  const [, , pGen, attention] = step;
  const meter = element("span", "meter", element("span"));
  meter.style.setProperty("--weight", pGen);
  const weights = attention.map(([start, end, weight]) => {
    const text = end <= characters.length ? characters.slice(start, end).join("") : `(${beyond})`;
    return element("span", "weight", element("bdi", "", text), ` ${weight.toFixed(2)}`);
  });
  const gate = pGen === null ? []
    : [` p_gen ${pGen.toFixed(2)} `, element("span", "scale", "copy", meter, "generate")];
  return [
    element("div", "gate", element("b", "", word), ...gate),
    element("div", "", "Attention:", ...weights.flatMap((weight) => [" ", weight])),
  ];
}
