// What every page does: keys, the choice of rendered, raw or diff, and highlighting what was searched for.
// The grammar of a search is that of filters.py.
"use strict";

window.pairwise = (() => {
  const isStatic = document.querySelector("meta[name=pairwise-report]") !== null;
  const UNSPACED = "\\u0e00-\\u0e7f\\u3040-\\u30ff\\u3400-\\u9fff";
  const SPACED = `(?![${UNSPACED}])[\\p{L}\\p{N}]`;
  const WORD = new RegExp(`(?:${SPACED})+|[\\p{L}\\p{N}]`, "gu");
  const OPENS_SPACED = new RegExp(`^${SPACED}`, "u");
  const isSpaced = (word) => OPENS_SPACED.test(word);

  // A static report has no server to read a query, so it keeps its parameters after "#".
  const part = isStatic ? "hash" : "search";
  const parameters = (address = location) => new URLSearchParams(address[part].includes("=") ? address[part].slice(1) : "");

  function withParameter(href, name, value) {
    const address = new URL(href);
    const given = parameters(address);
    if (value) given.set(name, value);
    else given.delete(name);
    address[part] = given;
    return address.href;
  }

  function terms(search) {
    return [...search.matchAll(/["“”]([^"“”]*)["“”]?|([^\s"“”]+)/g)].slice(0, 32).flatMap(([, phrase, bare = ""]) => {
      const words = (phrase ?? bare).replaceAll("İ", "i").toLowerCase().match(WORD) ?? [];
      const isOpen = (at) => !isSpaced(words[at]) || (at === words.length - 1 && bare.endsWith("*"));
      const body = words.map((word, at) => word.replaceAll("i", "[iİ]") + (isOpen(at) ? "" : `(?!${SPACED})`)).join("[^\\p{L}\\p{N}]*");
      return body ? [{ bare, pattern: new RegExp((isSpaced(words[0]) ? `(?<!${SPACED})` : "") + body, "giu") }] : [];
    });
  }

  // A phrase can run across elements, as where one word of it is bold.
  function highlightIn(block, pattern) {
    const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
    const nodes = [];
    let text = "";
    while (walker.nextNode()) {
      nodes.push([walker.currentNode, text.length]);
      text += walker.currentNode.data;
    }
    for (const found of [...text.matchAll(pattern)].slice(0, 200).reverse()) {
      for (const [node, start] of nodes) {
        const from = Math.max(found.index - start, 0);
        const to = Math.min(found.index + found[0].length - start, node.length);
        if (from >= to || !node.data.slice(from, to).replaceAll("\n", "")) continue;
        node.splitText(to);
        const piece = node.splitText(from);
        const mark = document.createElement("mark");
        piece.replaceWith(mark);
        mark.append(piece);
      }
    }
  }

  function highlight(root) {
    const wanted = terms(parameters().get("q") ?? "");
    if (!wanted.length) return;
    for (const block of root.querySelectorAll(".asked, .excerpt, .id, .prose, .text, .tool, .reason h4, .judgement > pre, p.error")) {
      for (const { pattern } of wanted) highlightIn(block, pattern);
    }
    for (const node of root.querySelectorAll(".task details:has(mark)")) node.open = true;
    for (const folded of root.querySelectorAll(".clamp:has(mark)")) {
      const fold = folded.querySelector(".expand").getBoundingClientRect().top - 48;
      const marks = [...folded.querySelectorAll("mark")].filter((mark) => mark.checkVisibility());
      folded.querySelector(".expand input").checked = marks.some((mark) => mark.getBoundingClientRect().bottom > fold);
    }
  }

  function showView() {
    const view = parameters().get("view") ?? "";
    for (const input of document.getElementsByName("view")) input.checked = input.value === view;
    for (const link of document.querySelectorAll(".pager a[href]:not([rel=up])")) link.href = withParameter(link.href, "view", view);
  }

  function chooseView(view) {
    history.replaceState(history.state, "", withParameter(location.href, "view", view));
    showView();
  }

  const shown = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.offsetParent);

  function step(by) {
    const rows = shown("a.row");
    const at = rows.indexOf(document.activeElement);
    const next = at < 0 ? rows[0] : rows[at + by];
    if (next) next.focus();
    else shown(`a[rel=${by > 0 ? "next" : "prev"}][href]`)[0]?.click();
  }

  function toggleFolds() {
    const [folds, boxes] = [".task details", ".task .expand input"].map((selector) => [...document.querySelectorAll(selector)]);
    const opening = folds.some((fold) => !fold.open) || boxes.some((box) => !box.checked);
    for (const fold of folds) fold.open = true;
    for (const box of boxes) box.checked = opening;
  }

  const toggleView = (view) => shown(".views").length && chooseView(parameters().get("view") === view ? "" : view);
  const KEYS = {
    "/": () => shown("input[type=search]")[0]?.select(),
    j: () => step(1),
    k: () => step(-1),
    u: () => shown("a[rel=up]")[0]?.click(),
    r: () => toggleView("raw"),
    d: () => toggleView("diff"),
    e: toggleFolds,
  };

  document.addEventListener("keydown", (event) => {
    // A filter that was just chosen still has the focus, and `j` should go on to what it found.
    const isChoosing = event.target.matches("select") && !(event.target.matches("#filters *") && "/jk".includes(event.key));
    const isTyping = isChoosing || event.target.matches("input:not([type=radio], [type=checkbox]), textarea");
    if (isTyping && event.key === "Escape") event.target.blur();
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || !KEYS[event.key]) return;
    if (event.key === "/" && !shown("input[type=search]").length) return;
    event.preventDefault();
    if (event.key === "/") shown("input[type=search]")[0].focus();
    KEYS[event.key]();
  });

  document.addEventListener("change", ({ target }) => {
    if (target.name === "view") chooseView(target.value);
    else if (target.matches(".sides > * > .clamp > .expand input") && matchMedia("(min-width: 861px)").matches) {
      // Side by side, two answers are read together.
      for (const other of target.closest(".sides").querySelectorAll(".sides > * > .clamp > .expand input")) other.checked = target.checked;
    } else if (!isStatic && target.matches("#filters select")) target.form.requestSubmit();
  });

  if (!isStatic) {
    // Back can bring a page out of the browser's cache, with the choice that led away from it.
    addEventListener("pageshow", (event) => event.persisted && document.getElementById("filters")?.reset());
    document.getElementById("filters")?.addEventListener("formdata", ({ formData }) => {
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    });
    if (parameters().has("view")) showView();
    highlight(document);
  }
  return { parameters, withParameter, terms, highlight, showView };
})();
