// Keeps a page up to date while its run goes on, and keeps the reader's place from one page to the next.
"use strict";

(() => {
  const region = (page) => page.querySelector("[data-refresh]");
  const offline = Object.assign(document.createElement("p"), {
    className: "notice offline",
    role: "status",
    textContent: "The viewer does not answer, so this page may be out of date.",
  });
  let latest = region(document)?.innerHTML;

  async function refresh() {
    const shown = region(document);
    const response = await fetch(location.href, { headers: { Accept: "text/html" } });
    const fresh = region(new DOMParser().parseFromString(await response.text(), "text/html"));
    if (fresh?.dataset.refresh !== shown.dataset.refresh) {
      sessionStorage.setItem("waited", shown.dataset.refresh);
      history.scrollRestoration = "manual";
      location.reload();
      return false;
    }
    if (fresh.innerHTML !== latest && getSelection().isCollapsed) {
      const focused = shown.contains(document.activeElement) && document.activeElement.getAttribute("href");
      latest = fresh.innerHTML;
      shown.replaceChildren(...fresh.childNodes);
      [...shown.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
    }
    return true;
  }

  async function keepFresh() {
    try {
      if (!document.hidden && !(await refresh())) return;
      offline.remove();
    } catch {
      document.body.append(offline);
    }
    later();
  }

  const later = () => setTimeout(keepFresh, region(document).dataset.refresh === "waiting" ? 500 : 2000);
  if (region(document)) later();

  function take(name) {
    const value = sessionStorage.getItem(name);
    sessionStorage.removeItem(name);
    return value;
  }

  // Back from a task, the address names its row. A reload keeps the old scroll, even that of a page of progress.
  const row = document.querySelectorAll("#rows a.row")[location.hash.match(/^#row-(\d+)$/)?.[1]];
  const isNewVisit = take("waited") || performance.getEntriesByType("navigation")[0]?.type === "navigate";
  // Choosing a filter loads a new page, on which the same control should have the keyboard.
  const form = document.getElementById("filters");
  const chosen = form?.elements[take("filter")];
  form?.addEventListener("change", ({ target }) => target.matches("select") && sessionStorage.setItem("filter", target.name));

  addEventListener("pagehide", () => sessionStorage.getItem("waited") || (history.scrollRestoration = "auto"));
  addEventListener("load", () => {
    (row ?? chosen)?.focus({ preventScroll: true });
    if (isNewVisit && row) row.scrollIntoView({ block: "center" });
    else if (isNewVisit) document.getElementById(location.hash.slice(1) || null)?.scrollIntoView();
  });
})();
