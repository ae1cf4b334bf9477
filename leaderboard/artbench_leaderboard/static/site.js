// Legends, Copy buttons and hints. Every page reads without its scripts.
"use strict";

function makeHighlighting(figure) {
  const parts = figure.querySelectorAll("[data-series]");
  const highlight = (name) => {
    for (const part of parts) part.classList.toggle("faded", name !== undefined && part.dataset.series !== name);
  };
  figure.addEventListener("pointerover", (event) => highlight(event.target.closest("[data-series]")?.dataset.series));
  figure.addEventListener("mouseleave", () => highlight());
}

function makeCopyable(block) {
  const code = block.querySelector("code");
  const button = Object.assign(document.createElement("button"), { textContent: "Copy", ariaLive: "polite" });
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  block.append(button);
}

function hintAtScrolling(frame) {
  const hint = Object.assign(document.createElement("p"), { className: "scroll-hint", ariaHidden: true, hidden: true });
  hint.textContent = "Scroll sideways for more →";
  frame.before(hint);
  const update = () => {
    const beyond = frame.scrollWidth - frame.clientWidth;
    hint.hidden = beyond < 2;
    frame.classList.toggle("more", beyond - frame.scrollLeft >= 2);
  };
  new ResizeObserver(() => requestAnimationFrame(update)).observe(frame);
  frame.addEventListener("scroll", update);
}

document.querySelectorAll("figure:has(.legend)").forEach(makeHighlighting);
document.querySelectorAll("pre").forEach(makeCopyable);
document.querySelectorAll(".scroll, .strip").forEach(hintAtScrolling);
for (const part of document.querySelectorAll(".needs-script")) part.hidden = false;
