
// The example browser's controls. Their whole state is in the address, as #SECTION?NAME=VALUE&…,
// and the page is drawn from that alone. So a link, Back and a reload all show the same thing.

const datasets = JSON.parse(byId("data").textContent);
const ORDERS = {
  wins: "Wins, then losses",
  losses: "Losses, then wins",
  best: "Best scores first",
  worst: "Worst scores first",
  random: "Random sample first",
};

let view; // What the address asks for, with its gaps and mistakes made good.

const section = () => location.hash.slice(1).split("?")[0];
const asked = () => new URLSearchParams(location.hash.replace(/^[^?]*/, ""));

function patternOf(words) {
  const escaped = words.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+");
  return escaped ? new RegExp(escaped, "giu") : null;
}

function matching({ examples }, pattern) {
  return examples.filter(({ id, article, query, references, outputs }) => {
    const texts = [article, query || article, ...references, ...outputs].map(({ text }) => text);
    return !pattern || [id, ...texts].some((text) => text.search(pattern) >= 0);
  });
}

function resolve(state) {
  const among = (list, key, name, fallback) => {
    const index = list.findIndex((item) => item[key] === state.get(name));
    return index < 0 ? fallback : index;
  };
  const id = state.get("id");
  const holder = datasets.findIndex(({ examples }) => examples.some((one) => one.id === id));
  const dataset = datasets[among(datasets, "name", "dataset", Math.max(holder, 0))];
  const { systems, metrics, pair } = dataset;
  const orders = Object.keys(ORDERS).slice(systems.length > 1 ? 0 : 2);
  const order = orders.includes(state.get("order")) ? state.get("order") : orders[0];
  const first = among(systems, "name", "of", pair[0]);
  let second = among(systems, "name", "against", pair.at(-1));
  if (second === first) second = pair.find((index) => index !== first) ?? first;
  const compared = { wins: [first, second], losses: [first, second], random: [] }[order] ?? [first];
  const others = [...systems.keys()].filter((index) => (state.has("show")
    ? state.getAll("show").includes(systems[index].name)
    : systems.length <= 6 || pair.includes(index)));
  const found = {
    dataset, orders, order, first, second, compared, others,
    shown: [...new Set([...compared, ...others])],
    metric: among(metrics, "field", "by", 0),
    only: state.has("only"),
    words: state.get("find") ?? "",
    pattern: patternOf(state.get("find") ?? ""),
  };
  const sorted = sort(found);
  const doubted = ({ outputs }) => found.shown.some((index) => outputs[index].unsupported.length);
  const matches = matching(dataset, found.pattern).filter((one) => !found.only || doubted(one));
  const listed = sorted.filter((one) => matches.includes(one) || one.id === id);
  const named = (key) => listed.find((one) => one.id === key);
  return { ...found, id, sorted, listed, example: named(id) ?? named(found.words.trim()) ?? listed[0] };
}

// The two systems whose margin sorts the examples. One past the last stands for a score of 0.
function rivals({ dataset, order, first, second }) {
  const zero = dataset.systems.length;
  return { wins: [first, second], losses: [second, first], best: [first, zero], worst: [zero, first] }[order];
}

// By how much one system is better than another on an example. NaN if either lacks the metric.
function margin({ dataset, metric }, { outputs }, [winner, loser]) {
  const score = (index) => (outputs[index] ? outputs[index].scores[metric] ?? NaN : 0);
  return dataset.metrics[metric].better * (score(winner) - score(loser));
}

function sort(view) {
  const key = (one) => (view.order === "random" ? one.draw ?? NaN : -margin(view, one, rivals(view)));
  return [...view.dataset.examples].sort((a, b) => {
    return Number.isNaN(key(a)) - Number.isNaN(key(b)) || key(a) - key(b) || a.position - b.position;
  });
}

// The heading that an example is listed under, and the words for its score.
function verdict(example) {
  const { dataset, order, first, second, metric } = view;
  if (order === "random") return ["draw" in example ? "Drawn at random" : "Chosen for their scores"];
  const scale = dataset.metrics[metric];
  if (Number.isNaN(margin(view, example, rivals(view)))) return [`Without ${scale.name}`];
  if (view.compared.length < 2) return [scale.name, figure(example.outputs[first].scores[metric], scale)];
  const lead = margin(view, example, [first, second]);
  const size = Number(figure(lead, scale)) ? figure(Math.abs(lead), scale) : Math.abs(lead).toPrecision(1);
  if (!lead) return ["Ties", "tied"];
  return lead > 0 ? ["Wins", `won by ${size}`] : ["Losses", `lost by ${size}`];
}

// Where the example stands among all of them, which the page knows only for the biggest margins.
function standing() {
  const { dataset, example, order, first, second, metric, sorted } = view;
  const [heading, words] = verdict(example);
  if (!words) return `${order === "random" && !("draw" in example) ? "Not drawn at random" : heading}.`;
  const [table, { name }] = [dataset.standings[metric], dataset.metrics[metric]];
  const [winner, loser] = rivals(view);
  const rank = margin(view, example, [winner, loser]) > (table[winner][loser][1] ?? -Infinity)
    ? `Rank ${sorted.indexOf(example) + 1} of all ${counted(dataset.count, "example")}.`
    : "Ranked among this page’s examples only.";
  if (view.compared.length < 2) return `${name} ${words}. ${rank}`;
  const [wins, losses] = [table[first][second][0], table[second][first][0]];
  const [won, lost, tied] = [wins, losses, dataset.count - wins - losses].map((n) => n.toLocaleString("en"));
  return `“${dataset.systems[first].name}” ${words} (${name}). ${rank} `
    + `In all: ${won} won, ${lost} lost, ${tied} tied.`;
}

function notice() {
  const { dataset, id, example, listed, pattern, words } = view;
  const cure = (key) => (dataset.examples.length < dataset.count
    ? [" To add an example, run ", element("code", "", `sumlab report --example=${key}`), " on the workdir."]
    : []);
  if (id !== null && example && example.id !== id) {
    return [`This page does not hold the example “${id}”, so another is shown.`, ...cure("ID")];
  }
  if (listed.length) return [];
  const none = `None of this page’s ${counted(dataset.examples.length, "example")} has`;
  if (view.only) return [`${none} an unsupported sentence${pattern ? ` and “${words}”` : ""}.`];
  const holders = datasets.filter((other) => matching(other, pattern).length).map(({ name }) => name);
  const elsewhere = holders.length ? [` Look in ${holders.join(" or ")}.`] : cure("ID");
  return [`${none} “${words}”.`, ...elsewhere];
}

function fill(id, labels, chosen, wanted = true) {
  byId(id).replaceChildren(...labels.map((label) => new Option(label)));
  byId(id).selectedIndex = chosen;
  byId(id).closest("label").hidden = !wanted;
}

function drawControls() {
  const { dataset, orders, order, compared } = view;
  const { systems, metrics, examples, count } = dataset;
  const names = (list) => list.map(({ name }) => name);
  fill("dataset", names(datasets), datasets.indexOf(dataset), datasets.length > 1);
  fill("order", orders.map((key) => ORDERS[key]), orders.indexOf(order));
  fill("of", names(systems), view.first, compared.length > 0 && systems.length > 1);
  fill("against", names(systems), view.second, compared.length > 1);
  fill("by", names(metrics), view.metric, compared.length > 0);
  // The boxes are made once for each dataset, since new ones would drop the keyboard's focus.
  if (byId("shown").dataset.name !== dataset.name) {
    byId("shown").dataset.name = dataset.name;
    byId("shown").replaceChildren(...names(systems).map((name) => {
      return element("label", "", Object.assign(element("input"), { type: "checkbox" }), name);
    }));
  }
  byId("shown").querySelectorAll("input").forEach((box, index) => {
    Object.assign(box, { checked: view.shown.includes(index), disabled: compared.includes(index) });
  });
  if (byId("find").value !== view.words) byId("find").value = view.words;
  byId("only").checked = view.only;
  byId("shade").checked = byId("summaries").classList.toggle("shaded", asked().has("shade"));
  const draws = examples.filter((one) => "draw" in one).length;
  byId("selection").textContent = examples.length === count
    ? `This page holds all ${counted(count, "example")} of ${dataset.name}.`
    : `This page holds ${examples.length} of the ${counted(count, "example")} of ${dataset.name}: `
      + `a random sample of ${draws}, and others with extreme scores or margins.`;
}

function draw() {
  view = resolve(asked());
  const { listed, example } = view;
  drawControls();
  const headings = new Set(listed.map((one) => verdict(one)[0]));
  byId("example").replaceChildren(...[...headings].map((label) => {
    const options = listed.filter((one) => verdict(one)[0] === label).map((one) => {
      const parts = [`${listed.indexOf(one) + 1} of ${listed.length}`, verdict(one)[1], one.id];
      return new Option(parts.filter(Boolean).join(" · "), one.id, false, one === example);
    });
    return Object.assign(element("optgroup", "", ...options), { label });
  }));
  // Not `disabled`, which would drop the keyboard's focus.
  byId("previous").ariaDisabled = example === listed[0];
  byId("next").ariaDisabled = example === listed.at(-1);
  byId("notice").replaceChildren(...notice());
  byId("found").hidden = byId("steps").hidden = !example;
  for (const link of document.querySelectorAll("nav a")) link.hash = address(link.hash.split("?")[0], asked());
  if (!example) return;
  byId("link").hash = address("#examples", changed({ id: example.id }));
  byId("standing").textContent = standing();
  showExample(view);
}

const address = (place, state) => (String(state) ? `${place}?${state}` : place);

// The address's state with some changes. Null removes a value, and a list gives several.
function changed(changes) {
  const state = asked();
  const dataset = datasets.length > 1 ? view.dataset.name : null; // Two may share an id.
  for (const [name, values] of Object.entries({ dataset, ...changes })) {
    state.delete(name);
    for (const value of [values ?? []].flat()) state.append(name, value);
  }
  return state;
}

// Moves to another state. Its address always names the example, and so survives a new report.
function go(changes, how = "pushState") {
  const state = changed({ id: null, ...changes });
  const { example } = resolve(state);
  if (example) state.set("id", example.id);
  history[how]("seen", "", address("#examples", state));
  draw();
}

function step(by) {
  const next = view.listed[view.listed.indexOf(view.example) + by];
  if (next) go({ id: next.id });
}

// An address that is new to this tab goes to its section. On Back or a reload, the browser itself
// returns to where the reader was.
function arrive() {
  draw();
  if (history.state) return;
  history.replaceState("seen", "");
  byId(section())?.scrollIntoView();
  byId(section())?.focus({ preventScroll: true });
}

const nameOf = (index) => view.dataset.systems[index].name;
const CHANGES = {
  dataset: ({ selectedIndex }) => ({ dataset: datasets[selectedIndex].name, of: null, against: null, show: null }),
  order: ({ selectedIndex }) => ({ order: view.orders[selectedIndex] }),
  by: ({ selectedIndex }) => ({ by: view.dataset.metrics[selectedIndex].field }),
  // To choose the other system of the two is to swap them.
  of: ({ selectedIndex: i }) => ({ of: nameOf(i), against: nameOf(i === view.second ? view.first : view.second) }),
  against: ({ selectedIndex: i }) => ({ of: nameOf(i === view.first ? view.second : view.first), against: nameOf(i) }),
  example: ({ value }) => ({ id: value }),
  only: ({ checked }) => ({ only: checked ? "unsupported" : null }),
  shade: ({ checked }) => ({ id: view.example.id, shade: checked ? "p_gen" : null }),
  shown: (field) => {
    const boxes = [...field.querySelectorAll("input")];
    const show = boxes.flatMap((box, index) => (box.checked ? nameOf(index) : []));
    return { id: view.example?.id, show: show.length ? show : "" };
  },
};
for (const [id, read] of Object.entries(CHANGES)) {
  byId(id).addEventListener("change", () => go(read(byId(id))));
}
// A search makes one step of the history, however many keys it takes.
byId("find").addEventListener("input", ({ target: { value } }) => {
  go({ find: value || null }, view.words && value ? "replaceState" : "pushState");
});
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
// A link to the present address makes no new step of the history, so `arrive` would not scroll.
document.querySelector("nav").addEventListener("click", ({ target }) => {
  if (target.hash === location.hash) byId(section()).scrollIntoView();
});
addEventListener("popstate", arrive);
// A browser may put back the controls' old values when the reader returns from another page.
addEventListener("pageshow", () => setTimeout(drawControls));
byId("browser").hidden = false;
arrive();
