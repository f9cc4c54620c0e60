// Keeps the page in agreement with its menus and its width.

const drawing = JSON.parse(document.getElementById("drawing").textContent);
const selector = document.getElementById("step");
const figures = [...document.querySelectorAll("figure")].map(
  (place, number) => new Figure(place, drawing.figures[number], drawing, redraw),
);
let latest = Promise.resolve();
let resizing;

function redraw() {
  delete document.body.dataset.drawn;
  const mine = latest.then(drawAll).catch(console.error).then(() => {
    if (mine === latest) document.body.dataset.drawn = selector?.value ?? "";
  });
  latest = mine;
}

async function drawAll() {
  for (const each of document.querySelectorAll("[data-step]")) each.hidden = each.dataset.step !== selector.value;
  const width = Math.max(document.querySelector("main").clientWidth, 240);
  for (const figure of figures) {
    await figure.draw(width);
    if (!figure.place.closest(".section")) await new Promise((resolve) => setTimeout(resolve)); // let it show
  }
}

// Paper cannot be unfolded.
function unfoldForPrinting() {
  const closed = [...document.querySelectorAll("details:not([open])")];
  for (const section of closed) section.open = true;
  addEventListener("afterprint", () => closed.forEach((section) => (section.open = false)), { once: true });
}

selector?.addEventListener("change", redraw);
addEventListener("pageshow", redraw); // on loading, and on coming back to menus that the browser has restored
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(redraw, 150);
});
addEventListener("beforeprint", unfoldForPrinting);
