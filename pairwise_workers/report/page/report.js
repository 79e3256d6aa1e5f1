// The static report's list of tasks. Its HTML is made in Python: this filters it, and shows what the address names.
"use strict";

(async () => {
  const PAGE = 50;
  const { parameters, withParameter, terms, highlight, showView } = pairwise;
  const [overview, form, count, list, more, empty, reader, shownTask] =
    ["overview", "filters", "count", "rows", "more", "empty", "reader", "task"].map((id) => document.getElementById(id));
  const FILTERS = ["q", "comparator", "outcome", "tag", "theme", "only", "run"];
  const number = (value) => value.toLocaleString("en");
  const tasks = (value) => `${number(value)} ${index.noun}${value === 1 ? "" : "s"}`;
  const facet = (name, value, comparator = "") => `${name}\x1f${value}\x1f${comparator}`;

  const unpacked = new Map();
  function unpack(id) {
    const { type, textContent } = document.getElementById(id);
    const inflate = () => {
      const bytes = Uint8Array.from(atob(textContent), (character) => character.charCodeAt(0));
      return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
    };
    if (!unpacked.has(id)) unpacked.set(id, type === "application/json" ? JSON.parse(textContent) : inflate());
    return unpacked.get(id);
  }

  const index = await unpack("index");
  const kinds = new Set(index.failure_kinds);
  const groups = index.groups.map(([facets, inside, total]) => ({ facets: new Set(facets), inside, total }));
  const entries = index.entries.map(([id, run, group, part, place]) => ({ id, run, group: groups[group], part, place }));
  const ids = new Set(entries.map((entry) => entry.id));
  const read = async (entry, what) => (await unpack(`${what}-${entry.part}`))[entry.place];

  async function find(filters) {
    const { comparator } = filters;
    const text = filters.q.trim();
    const isId = ids.has(text);
    const all = isId ? [] : terms(text);
    const wanted = all.filter((term) => !kinds.has(term.bare));
    const facets = [
      ...["outcome", "only"].filter((name) => filters[name]).map((name) => facet(name, filters[name], comparator)),
      ...["comparator", "tag", "theme", "run"].filter((name) => filters[name]).map((name) => facet(name, filters[name])),
      ...all.filter((term) => kinds.has(term.bare)).map((term) => facet("failure", term.bare, comparator)),
    ];
    const fitting = new Set(groups.filter((group) => facets.every((name) => group.facets.has(name))));
    const matching = [];
    for (const entry of entries) {
      if (!fitting.has(entry.group) || (isId && entry.id !== text)) continue;
      const searched = wanted.length ? await read(entry, "texts") : "";
      if (wanted.every(({ pattern }) => searched.search(pattern) >= 0)) matching.push(entry);
    }
    // The groups count the tasks of the whole run, and so also those that this file has no room for.
    const isWhole = !isId && !wanted.length && facets.every((name) => !name.startsWith("tag") || index.counts_tags);
    const counted = isWhole ? [...fitting] : matching.map(({ group }) => ({ inside: group.inside, total: 1 }));
    const total = (inside) => counted.reduce((sum, group) => sum + (group.inside === inside ? group.total : 0), 0);
    return { matching, wanted, isWhole, inside: total(true), outside: total(false) };
  }

  function showCount({ matching, wanted, isWhole, inside, outside }) {
    const held = inside + outside > matching.length ? `. This file holds ${number(matching.length)} of them.` : "";
    const among = !isWhole && index.total > entries.length ? `, among the ${number(entries.length)} that this file holds.` : "";
    count.firstElementChild.textContent = tasks(inside);
    count.replaceChildren(count.firstElementChild, outside ? ` in the verdict, and ${number(outside)} outside it` : "", held, among);
    empty.hidden = inside + outside > 0;
    empty.querySelector(".hint").hidden = !wanted.length;
  }

  function addressOf(entry) {
    const address = withParameter(withParameter(location.href, "task", entry.id), "of", entry.run);
    return entry.id ? address : `${address}${address.includes("#") ? "&" : "#"}task=`;
  }

  async function row(entry, { wanted }) {
    const holder = document.createElement("ol");
    holder.innerHTML = await read(entry, "rows");
    const link = holder.querySelector("a");
    link.href = addressOf(entry);
    if (wanted.length) {
      const text = await read(entry, "texts");
      const [hit] = text.matchAll(wanted[0].pattern);
      const before = text.slice(Math.max(0, hit.index - 41), hit.index).split("\n").at(-1);
      const after = text.substr(hit.index + hit[0].length, 161).split("\n")[0];
      const around = (before.length > 40 ? `…${before.replace(/^.*? /, "")}` : before) + hit[0] + after.replace(/(?<=^.{160}).$/, "…");
      const excerpt = around.trim().replace(/\s+/g, " ");
      const isShown = [...link.querySelectorAll(".asked, .meta > *")].some((node) => node.textContent.slice(0, 100) === excerpt);
      if (!isShown) link.append(Object.assign(document.createElement("span"), { className: "excerpt", dir: "auto", textContent: excerpt }));
    }
    return holder.firstElementChild;
  }

  async function showRows(upTo) {
    const rows = await Promise.all(found.matching.slice(list.childElementCount, upTo).map((entry) => row(entry, found)));
    const added = document.createDocumentFragment();
    added.append(...rows);
    highlight(added);
    list.append(added);
    more.hidden = list.childElementCount === found.matching.length;
    return rows[0]?.firstElementChild;
  }

  async function showTask(entry, id) {
    const at = found.matching.indexOf(entry);
    const [up, previous, next] = reader.querySelectorAll(".pager a");
    up.href = ["task", "of", "view"].reduce((href, name) => withParameter(href, name, ""), location.href).replace(/^([^#]*)#?$/, "$1#cases");
    for (const [link, other] of [[previous, found.matching[at - 1]], [next, at >= 0 && found.matching[at + 1]]]) {
      if (other) link.href = addressOf(other);
      else link.removeAttribute("href");
    }
    reader.querySelector(".place").textContent = at < 0 ? "" : `${number(at + 1)} of ${number(found.matching.length)}`;
    shownTask.innerHTML = entry ? await read(entry, "tasks") : document.getElementById("absent").innerHTML;
    for (const node of shownTask.querySelectorAll("[data-id]")) node.textContent = id;
    for (const image of shownTask.querySelectorAll("img[data-place]")) image.src = (await unpack("images"))[image.dataset.place];
    showView();
    highlight(shownTask);
    scrollTo(0, 0);
    shownTask.querySelector("h2").focus({ preventScroll: true });
  }

  function showFilters(filters) {
    for (const name of FILTERS) {
      const field = form.elements[name];
      if (!field || field.value === filters[name]) continue;
      field.value = filters[name];
      if (field.value !== filters[name]) field.add(new Option(filters[name], filters[name], false, true));
    }
  }

  let found, foundFor, lastRead;
  async function show({ stay = false } = {}) {
    const given = parameters();
    const filters = Object.fromEntries(FILTERS.map((name) => [name, given.get(name) ?? ""]));
    if (JSON.stringify(filters) !== foundFor) {
      [found, foundFor] = [await find(filters), JSON.stringify(filters)];
      showCount(found);
      list.replaceChildren();
    }
    if (!stay) showFilters(filters);
    const id = given.get("task");
    [overview.hidden, reader.hidden] = [id !== null, id === null];
    if (id !== null) {
      lastRead = entries.find((entry) => entry.id === id && entry.run === (given.get("of") ?? ""));
      return showTask(lastRead, id);
    }
    const at = found.matching.indexOf(lastRead);
    lastRead = undefined;
    await showRows(Math.ceil((Math.max(at, 0) + 1) / PAGE) * PAGE);
    if (at >= 0) {
      list.children[at].firstElementChild.focus({ preventScroll: true });
      list.children[at].scrollIntoView({ block: "center" });
    } else if (!stay) document.getElementById(given.size ? "cases" : location.hash.slice(1))?.scrollIntoView();
  }

  // One change at a time, or a slow search could overwrite the list of a later one.
  let queue = Promise.resolve();
  function inTurn(change) {
    document.body.ariaBusy = "true";
    const mine = (queue = queue.then(change).catch(reportError).then(() => {
      if (queue === mine) document.body.ariaBusy = "false";
    }));
  }

  let typed = false;
  function filter(event) {
    const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    const address = `#${chosen.size ? chosen : "cases"}`;
    const isTyping = event.target.name === "q";
    // Back undoes a whole search, and not its last letter.
    if (address !== location.hash) history[isTyping && typed ? "replaceState" : "pushState"](null, "", address);
    typed = isTyping;
    inTurn(() => show({ stay: true }));
  }

  form.elements.q.addEventListener("input", filter);
  form.addEventListener("change", (event) => event.target.name !== "q" && filter(event));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    inTurn(() => list.querySelector("a")?.focus());
  });
  more.addEventListener("click", (event) => {
    event.preventDefault();
    inTurn(async () => (await showRows(list.childElementCount + PAGE))?.focus());
  });
  addEventListener("hashchange", () => {
    typed = false;
    inTurn(show);
  });
  inTurn(show);
})();
