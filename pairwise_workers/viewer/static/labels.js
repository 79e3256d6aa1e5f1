// The keys of the blind page. Its form works without them.
"use strict";

(() => {
  document.getElementById("link")?.select();
  const form = document.getElementById("choices");
  if (!form) return;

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
