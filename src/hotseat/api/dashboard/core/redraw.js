// Asks for the page to be drawn again. Calls that come together cause one drawing.
let draw = () => {};
let asked = false;

export function onRedraw(drawing) {
  draw = drawing;
  redraw();
}

export function redraw() {
  if (asked) return;
  asked = true;
  queueMicrotask(() => {
    asked = false;
    draw();
  });
}
