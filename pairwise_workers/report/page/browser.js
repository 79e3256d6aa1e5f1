// The case browser. Users' text enters the page only as text nodes, through `element`.
"use strict";

const PAGE = 25;
const OUTCOMES = { a: "A", b: "B", t: "tie", f: "failed" };
const { keys, names, pairs, images } = JSON.parse(document.getElementById("data").textContent);
const [form, list, more, count] = ["filters", "pairs", "more", "count"].map((id) => document.getElementById(id));
const fields = form.elements;
let matching = [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

// Fenced code gets a fixed-width box. No other Markdown is interpreted.
function prose(text) {
  const parts = text.split(/^```[\w+#-]*\n([^]*?)\n```$\n?/m);
  const node = element("div", "text", parts.map((part, index) => (index % 2 ? element("pre", "", part) : part)));
  node.dir = "auto";
  return node;
}

function panel(className, heading, ...children) {
  return element("div", `panel ${className}`, heading && element("h3", "", heading), ...children);
}

function chip(outcome, key) {
  const text = (key ? `${key}: ` : "") + OUTCOMES[outcome.mark] + (outcome.flipped ? " (flip)" : "");
  return element("span", `chip ${outcome.mark}`, text);
}

function toolCalls({ calls, more }) {
  if (!calls.length) return null;
  const total = calls.length + more;
  const node = element(
    "details", "", element("summary", "", `${total} tool call${total === 1 ? "" : "s"}`),
    calls.map((tool) => element("pre", tool.failed && "error", tool.call, tool.result !== null && `\n→ ${tool.result}`)),
    more && element("small", "", `and ${more} more`),
  );
  node.open = total <= 3;
  return node;
}

// Passages can be long, and would push the answers out of sight.
function context(items) {
  return items.map(([name, text]) => {
    const node = element("details", "context", element("summary", "", name), prose(text));
    node.open = text.length <= 600;
    return node;
  });
}

// An image that is not embedded is only described. Its address is text, and is never loaded.
function pictures(items) {
  return items?.length && element("div", "images", items.map(([description, place]) => {
    if (place === null) return element("small", "", `Not shown: ${description}`);
    return Object.assign(element("img"), { src: images[place], alt: description, title: description });
  }));
}

function hasImages(text) {
  return [text.images, text.a.given, text.a.images, text.b.given, text.b.images].some((turns) => turns.length);
}

// Questions and answers are lined up from the end: a side with one answer gave it to the last question.
function conversation(text) {
  const turns = Math.max(1, text.questions.length, text.a.answers.length, text.b.answers.length);
  return Array.from({ length: turns }, (_, turn) => {
    const at = (items) => items[items.length - turns + turn];
    const isLast = turn === turns - 1;
    const asked = text.images.length === text.questions.length ? at(text.images) : isLast && text.images.flat();
    const answer = (side) => panel(
      side, names[side], isLast && context(text[side].context),
      isLast && text[side].given.length && [element("small", "", "It was asked about:"), pictures(text[side].given.flat())],
      at(text[side].tools) && toolCalls(at(text[side].tools)),
      at(text[side].answers) ? prose(at(text[side].answers)) : element("small", "", "No answer."),
      pictures(at(text[side].images)),
      isLast && text[side].error && element("p", "error", text[side].error),
    );
    return [
      (at(text.questions) || asked?.length) && panel(
        "", turns > 1 ? `Question, turn ${turn + 1}` : "Question", prose(at(text.questions) ?? ""), pictures(asked),
      ),
      (isLast || at(text.a.answers) || at(text.b.answers)) && element("div", "sides", answer("a"), answer("b")),
    ];
  }).flat();
}

function judgement(outcome, column) {
  return outcome && element(
    "div", "", element("h3", "", `${keys[column]} `, chip(outcome)),
    element("div", "sides", outcome.notes.map(([heading, text]) => panel("", heading, prose(text)))),
    outcome.traceback && element("pre", "traceback", outcome.traceback),
    outcome.detail && element("small", "", outcome.detail),
  );
}

function body(pair) {
  return element(
    "div", "body",
    element("small", "", `Task ${pair.id}`, pair.late && ". It came after the run stopped, and is not in the verdict."),
    pair.text?.context.length && panel("", "Context", context(pair.text.context)),
    pair.text && conversation(pair.text),
    pair.text?.reference && panel("", "Reference", prose(pair.text.reference)),
    pair.cases.map(judgement),
  );
}

function row(pair) {
  const node = element("details", "pair", element(
    "summary", "", element("span", "id", pair.id), element("span", "asked", pair.text?.questions[0]?.slice(0, 300)),
    element(
      "span", "chips", pair.tags.slice(0, 3).map((tag) => element("span", "chip plain", tag)),
      pair.text && hasImages(pair.text) && element("span", "chip plain", "images"),
      pair.cases.map((outcome, column) => outcome && chip(outcome, keys.length > 1 && keys[column])),
    ),
  ));
  node.addEventListener("toggle", () => node.append(body(pair)), { once: true });
  return node;
}

function searchable(pair) {
  const sides = pair.text ? [pair.text.a, pair.text.b] : [];
  return (pair.searchable ??= [
    pair.id, pair.tags, pair.text?.questions, pair.text?.context, pair.text?.reference,
    sides.map((side) => [side.context, side.answers, side.error]),
    sides.flatMap((side) => side.tools).flatMap((turn) => turn.calls).map((tool) => [tool.call, tool.result]),
    pair.cases.map((outcome) => [outcome?.traceback, outcome?.notes.map(([, text]) => text)]),
  ].flat(Infinity).join("\n").toLowerCase());
}

function matches(pair, words) {
  const chosen = (fields.key.value ? [pair.cases[fields.key.value]] : pair.cases).filter(Boolean);
  const differs = (outcome) => pair.cases.some((other) => other && other.mark !== "f" && other.mark !== outcome.mark);
  const fits = (outcome) =>
    (!fields.winner.value || outcome.mark === fields.winner.value) &&
    (!fields.flips.checked || outcome.flipped) &&
    (!fields.failures.checked || outcome.mark === "f") &&
    (!fields.disagreement.checked || (outcome.mark !== "f" && differs(outcome)));
  return (
    chosen.some(fits) &&
    (!fields.tag.value || pair.tags.includes(fields.tag.value)) &&
    words.every((word) => searchable(pair).includes(word))
  );
}

function showMore() {
  const shown = list.childElementCount;
  list.append(...matching.slice(shown, shown + PAGE).map(row));
  more.hidden = list.childElementCount === matching.length;
  return list.children[shown]?.firstChild;
}

function filter() {
  const words = fields.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  matching = pairs.filter((pair) => matches(pair, words));
  count.value = `${matching.length.toLocaleString("en")} of ${pairs.length.toLocaleString("en")} pairs`;
  list.replaceChildren();
  showMore();
}

function step(forward) {
  const current = document.activeElement.closest(".pair");
  const next = current ? current[forward ? "nextSibling" : "previousSibling"] : list.firstChild;
  (next?.firstChild ?? (forward ? showMore() : null))?.focus();
}

form.addEventListener("input", filter);
form.addEventListener("reset", () => setTimeout(filter)); // The fields are cleared only after the event.
form.addEventListener("submit", (event) => event.preventDefault());
fields.search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  step(true);
});
more.addEventListener("click", () => showMore()?.focus());

for (const link of document.querySelectorAll("a[data-tag]")) {
  link.addEventListener("click", () => {
    form.reset();
    fields.tag.value = link.dataset.tag;
    fields.key.value = link.dataset.key;
  });
}

for (const link of document.querySelectorAll("a[data-task]")) {
  link.addEventListener("click", () => {
    form.reset();
    fields.search.value = link.dataset.task;
  });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("[type=search], select")) return;
  if (event.key === "/") fields.search.focus();
  else if (event.key === "j" || event.key === "k") step(event.key === "j");
  else return;
  event.preventDefault();
});

filter();
