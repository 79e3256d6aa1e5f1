// The keys of the blind page. Its form works without them.
"use strict";

(() => {
  document.getElementById("link")?.select();
  const form = document.getElementById("choices");

  // The server tells a labeller of no other page. Whoever came by "Label now" has the way back in their own tab.
  const cameFrom = sessionStorage.getItem("labelling from");
  sessionStorage.removeItem("labelling from");
  document.querySelector(".invite")?.addEventListener("submit", () => sessionStorage.setItem("labelling from", location.pathname));
  if (!form) return;
  if (cameFrom) sessionStorage.setItem(location.pathname, cameFrom);
  const href = sessionStorage.getItem(location.pathname);
  if (href) document.querySelector(".top > div").append(Object.assign(document.createElement("a"), { href, className: "done", textContent: "Stop and see the finding" }));

  // A key that is held down, or pressed again before the next pair has come, must label nothing unseen.
  form.addEventListener("submit", (event) => {
    if (form.ariaBusy === "true") event.preventDefault();
    form.ariaBusy = "true";
  });
  addEventListener("pageshow", () => (form.ariaBusy = "false"));

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    const button = [...form.querySelectorAll("button")].find((one) => one.getAttribute("aria-keyshortcuts") === key);
    if (!button) return;
    event.preventDefault();
    if (!event.repeat) button.click();
  }, { capture: true });
})();
