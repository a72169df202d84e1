
// The page's state and views. Gradio runs this after marking.js, with `server` and `trigger`.
// The state lies in the tab's history, so Back and a reload bring it back. The address has only the
// tab and the ratio, since a browser may send addresses to its maker's cloud.

const byId = (id) => document.getElementById(id);
const note = (text, kind = "details") => element("p", kind, text);
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const FAILED = "The server did not answer. Its terminal may say why.";

// `shown` holds the phrases that the columns were asked for, and is null while the text is edited.
let state = { text: "", required: [], shown: null, tab: "summaries", ratio: null };
let about, pointed, typing, keywords = [], columns = [];
const latest = {};

// Gives null if another question has since been asked under this name.
async function ask(method, question, name = method) {
  const mine = (latest[name] = {});
  // A text that is too long is still too long when cut so.
  if (question.text) question.text = question.text.slice(0, 2 * about.characters + 1).toWellFormed();
  const answer = (await server[method](question)) ?? { problem: FAILED };
  return latest[name] === mine ? answer : null;
}

function complain(problem) {
  Object.assign(byId("problem"), { textContent: problem ?? "", hidden: !problem });
  if (problem) byId("problem").scrollIntoView({ block: "nearest" });
}

// History

function save(how = "replaceState") {
  const fields = new URLSearchParams();
  if (state.tab !== "summaries") fields.set("tab", state.tab);
  if (state.ratio !== about.ratio) fields.set("ratio", state.ratio);
  history[how](state, "", location.pathname + location.search + (fields.size ? `#${fields}` : ""));
}

function go(changes) {
  const next = { ...state, ...changes };
  if (!same(next, state)) {
    // Back should find the summaries beside the phrases that they were written for.
    if (state.shown && "shown" in changes) state = { ...state, required: state.shown };
    save();
    state = next;
    save("pushState");
  }
  draw();
}

function restore() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const ratio = Number(fields.get("ratio"));
  state = {
    ...state,
    ...history.state,
    tab: fields.get("tab") === "gaps" ? "gaps" : "summaries",
    ratio: ratio >= 0.05 && ratio <= 0.95 ? ratio : about.ratio,
  };
  save();
  trigger("restore");
  draw();
}

// Views. Each is drawn again only if what it shows has changed.

const drawn = new Map();

function draw() {
  const { text, shown, tab, ratio } = state;
  document.body.dataset.mode = shown ? "reading" : "editing";
  document.body.dataset.tab = tab;
  complain(null);
  drawPhrases();
  const views = [[drawColumns, shown && text, shown], [suggest, text]];
  if (tab === "gaps") views.push([drawGaps, text, ratio]);
  for (const [view, ...inputs] of views) {
    if (!same(drawn.get(view), inputs)) view(...inputs);
    drawn.set(view, inputs);
  }
}

function drawPhrases() {
  const { required, shown } = state;
  const chip = (sign, verb, phrase, act) => {
    const made = element("button", "chip", element("bdi", "", phrase), element("span", "", sign));
    made.ariaLabel = `${verb} ${phrase}`;
    made.addEventListener("click", () => {
      const [box, index] = [made.parentElement, [...made.parentElement.children].indexOf(made)];
      act(phrase);
      (box.children[index] ?? box.lastElementChild)?.focus(); // The keyboard keeps its place.
    });
    return made;
  };
  const hint = shown ? "Select words of the text, or take a suggestion." : "Nothing yet.";
  const chosen = required.map((phrase) => chip("×", "Do not require", phrase, release));
  byId("required").replaceChildren(...chosen.length ? chosen : [element("span", "details", hint)]);
  const offered = keywords.problem ? [element("span", "details", keywords.problem)] : keywords
    .filter((word) => !isRequired(word)).map((word) => chip("+", "Require", word, require));
  byId("suggested").replaceChildren(...offered);
  byId("columns").classList.toggle("stale", Boolean(shown) && !same(shown, required));
}

async function suggest(text) {
  const answer = await ask("suggest", { text });
  if (!answer) return;
  keywords = answer.keywords ?? (text.trim() ? answer : []);
  drawPhrases();
}

function drawColumns(text, required) {
  columns = about.models.map(() => null);
  const cards = about.models.map((label, model) => {
    const facts = element("span", "details");
    const body = element("div", "", note(required ? "Summarizing…" : "Its summary will be here."));
    const card = element("article", "", element("h3", "", label), facts, body);
    latest[model] = null;
    if (!required) return card;
    card.ariaBusy = true;
    ask("column", { model, text, required }, model).then((column) => {
      if (!column) return;
      card.ariaBusy = false;
      if (column.problem) return body.replaceChildren(note(column.problem, "warning"));
      columns[model] = column;
      facts.textContent = column.facts.join(" · ");
      body.replaceChildren(
        column.text.trim()
          ? markSummary(column, (unit, behind) => point(label, unit, behind))
          : note("The summary is empty."),
        ...column.warnings.map((warning) => note(warning, "warning")),
        ...column.notes.map((one) => note(one)));
      // Marking the text anew would undo a selection that is under way.
      if (!pointed && getSelection().isCollapsed) unpoint();
    });
    return card;
  });
  byId("columns").replaceChildren(...cards);
  unpoint();
  if (required) ask("about", {}, "compiling").then((now) => {
    for (const waiting of now?.compiling ? byId("columns").querySelectorAll("[aria-busy=true] p") : []) {
      waiting.textContent = "Summarizing… This takes longer while the models are being compiled.";
    }
  });
}

function mark(label, behind, readout) {
  byId("marked").textContent = label ? `marked for ${label}` : "";
  byId("article").replaceChildren(...markArticle({ text: state.shown ? state.text : "" }, behind));
  byId("readout").replaceChildren(...readout);
}

function unpoint() {
  pointed?.classList.remove("pointed");
  pointed = null;
  const first = columns.findIndex(Boolean);
  mark(about.models[first], columns[first] ?? {}, [note(
    "Point at a word of a summary, tap it, or reach it with Tab and the arrow keys, to see where "
    + "it comes from. Esc clears that.")]);
}

function point(label, unit, behind) {
  if (unit === pointed) return;
  pointed?.classList.remove("pointed");
  (pointed = unit).classList.add("pointed");
  mark(label, behind, describe({ text: state.text }, unit.textContent, behind));
  const article = byId("article");
  const target = article.querySelector(".most") ?? article.querySelector(".copied");
  const top = target ? target.offsetTop - article.scrollTop : 0;
  if (top < 0 || top > article.clientHeight - 40) article.scrollTop += top - article.clientHeight / 3;
}

async function drawGaps(text, ratio) {
  const answer = await ask("gaps", { text, ratio });
  if (!answer) return;
  const { problem, sentences, scores, selected } = answer;
  if (problem) return byId("gap-table").replaceChildren(note(problem, text.trim() ? "warning" : "details"));
  const strategies = Object.entries(selected);
  const titles = [...strategies.map(([name]) => name.replace("_", "_\n")), "Score", "Sentence"];
  const rows = sentences.map((sentence, index) => element("tr", "",
    ...strategies.map(([name, own]) => own.includes(index)
      ? Object.assign(element("td", "masked", "●"), { title: `${name} masks it` })
      : element("td")),
    element("td", "", scores[index]),
    Object.assign(element("td", "text", sentence), { dir: "auto" })));
  byId("gap-table").replaceChildren(
    note(`Each strategy masks ${strategies[0][1].length} of ${sentences.length} sentences (●). The `
      + "score is ROUGE1-F1 × 100 of a sentence against all the others, by which ind_orig ranks."
      + (sentences.length < 2 ? " Pretraining drops a text of fewer than two sentences." : "")),
    element("table", "",
      element("thead", "", element("tr", "", ...titles.map((title) => element("th", "", title)))),
      element("tbody", "", ...rows)));
}

// Required phrases

const isRequired = (phrase) => state.required.some((one) => one.toLowerCase() === phrase.toLowerCase());

function setRequired(required) {
  state = { ...state, required };
  save();
  draw();
}

function require(typed) {
  const phrase = typed.trim().replace(/\s+/g, " ").toWellFormed();
  if (phrase && !isRequired(phrase)) setRequired([...state.required, phrase]);
}

const release = (phrase) => setRequired(state.required.filter((one) => one !== phrase));

// The selected part of the text, widened to whole words and without the punctuation at its ends.
function selectedWords() {
  const selection = getSelection();
  if (selection.isCollapsed) return "";
  const [range, before, article] = [selection.getRangeAt(0), new Range(), byId("article")];
  if (!article.contains(range.commonAncestorContainer)) return "";
  before.setStart(article, 0);
  before.setEnd(range.startContainer, range.startOffset);
  const start = before.toString().length;
  const end = start + range.toString().length;
  const segments = new Intl.Segmenter(undefined, { granularity: "word" }).segment(state.text);
  const words = [];
  for (let at = start, one; at < end && (one = segments.containing(at));) {
    at = one.index + one.segment.length;
    if (one.isWordLike) words.push([one.index, at]);
  }
  return words.length ? state.text.slice(words[0][0], words.at(-1)[1]) : "";
}

function offer() {
  const [button, words] = [byId("offer"), selectedWords()];
  button.hidden = !words;
  if (!words) return;
  button.replaceChildren("Require", element("bdi", "", `“${words}”`));
  const line = [...getSelection().getRangeAt(0).getClientRects()].at(-1);
  const frame = button.offsetParent.getBoundingClientRect();
  const within = (value, most) => `${Math.max(0, Math.min(value, most))}px`;
  button.style.left = within(line.left - frame.left, frame.width - button.offsetWidth - 8);
  button.style.top = within(line.bottom - frame.top + 6, frame.height - button.offsetHeight);
}

// Actions

async function summarize(text, required = state.required) {
  clearTimeout(typing);
  const answer = await ask("check", { text, required });
  if (!answer) return;
  if (answer.problem) return complain(answer.problem);
  drawn.delete(drawColumns); // A column that failed gets another try.
  go({ text, required, shown: required });
  trigger("restore");
}

async function open(file) {
  if (!file) return;
  // One byte past the limit is enough for the server to refuse it.
  const bytes = await file.slice(0, about.bytes + 1).arrayBuffer().catch(() => null);
  if (!bytes) return complain(`${file.name} cannot be read. Give one file, and not a folder.`);
  const content = btoa(Array.from(new Uint8Array(bytes), (byte) => String.fromCharCode(byte)).join(""));
  const answer = await ask("read_file", { name: file.name, content });
  if (answer?.problem) complain(answer.problem);
  else if (answer) summarize(answer.text, []);
}

function listen() {
  addEventListener("popstate", restore);
  addEventListener("beforeunload", () => save());
  // A draft is noted at once, so that a reload keeps it.
  addEventListener("input", ({ target }) => {
    if (!target.closest("#text")) return;
    state = { ...state, text: target.value };
    clearTimeout(typing);
    typing = setTimeout(() => { save(); draw(); }, 300);
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && unpoint());
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      const { types, files } = event.dataTransfer;
      if (!types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type !== "drop") return;
      if (files.length > 1) complain("Drop one file at a time.");
      else open(files[0]);
    });
  }
  byId("file").addEventListener("change", ({ target }) => {
    open(target.files[0]);
    target.value = ""; // The same file may be chosen again.
  });
  document.addEventListener("selectionchange", offer);
  byId("article").addEventListener("scroll", offer);
  byId("offer").addEventListener("mousedown", (event) => event.preventDefault()); // Keeps the selection.
  byId("offer").addEventListener("click", () => {
    require(selectedWords());
    getSelection().removeAllRanges();
  });
}

// What page.py binds Gradio's controls to. A result goes back into the controls.
window.sumlab = {
  async start() {
    about = await ask("about", {});
    if (about.problem) return complain(about.problem);
    listen();
    restore();
  },
  controls: () => [state.text, state.ratio, { __type__: "update", selected: state.tab }],
  summarize(text) { summarize(text); },
  again(phrase) {
    require(phrase);
    summarize(state.text);
    return "";
  },
  enter(phrase) {
    if (phrase.trim()) require(phrase);
    else summarize(state.text);
    return "";
  },
  edit() { go({ shown: null }); },
  choose() { byId("file").click(); },
  example() { summarize(about.example, []); },
  ratio(ratio) {
    if (!(ratio >= 0.05 && ratio <= 0.95)) return; // A number may be half typed.
    state = { ...state, ratio };
    save();
    draw();
  },
  showSummaries() { go({ tab: "summaries" }); },
  showGaps() { go({ tab: "gaps" }); },
};
