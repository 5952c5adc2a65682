// A photo under two masks whose colours add up: the true one, and a model's.

const hasMasks = (model) => DATA.photos.length > 0 && model.id in DATA.photos[0].masks;

function showMasks(pane, photo, model) {
  if (!pane.firstChild) {
    const [picture, truth, predicted] = ["photo", "truth", "predicted"].map((name) => element("img", name));
    pane.append(picture, element("div", "overlay", truth, predicted));
  }
  const sources = [photo.photo, photo.truth, photo.masks[model.id]];
  pane.querySelectorAll("img").forEach((image, layer) => {
    if (image.getAttribute("src") !== sources[layer]) image.src = sources[layer];
    Object.assign(image, { alt: layer ? "" : `${shortName(model)} on ${photo.name}`, draggable: false });
  });
}

// Why a model has no masks in this page, and how to get them.
function withoutMasks(model) {
  if (model.id in DATA.faults) return [`Its masks could not be drawn. ${DATA.faults[model.id]}`];
  if (!isTrial(model)) return ["Its masks were left out, to keep this page small and quick."];
  if (!model.commands.length) return ["It has no weights, so its masks cannot be drawn."];
  const line = `${DATA.commands.report} --trial ${model.id}`;
  return [commandBox("Its masks were left out, to keep this page small and quick. To draw them", line)];
}

// Panes that share one zoom and position. Returns a function that shows a model in each.
function makeViewer() {
  const box = find(".panes");
  const figures = findAll(".panes figure");
  const panes = findAll(".panes .pane");
  const notes = figures.map((figure) => figure.appendChild(element("div", "missing")));
  const MOST_ZOOM = 16;
  let photo = DATA.photos[0];
  let models = [];
  // `scale` is in screen pixels for one of the photo's, and 0 means that all of it fits.
  let view = { scale: 0, x: photo.width / 2, y: photo.height / 2 };

  const frame = () => (panes.find((pane) => !pane.hidden) ?? box).getBoundingClientRect();
  const fitting = () => Math.min(frame().width / photo.width, frame().height / photo.height);
  const scale = () => view.scale || fitting();

  function place() {
    const { width, height } = frame();
    if (view.scale <= fitting()) view.scale = 0;
    const zoom = scale();
    const within = (centre, shown, length) => (shown >= length ? length / 2 : Math.min(Math.max(centre, shown / 2), length - shown / 2));
    view.x = within(view.x, width / zoom, photo.width);
    view.y = within(view.y, height / zoom, photo.height);
    const sizes = { left: width / 2 - view.x * zoom, top: height / 2 - view.y * zoom, width: photo.width * zoom, height: photo.height * zoom };
    for (const [name, size] of Object.entries(sizes)) box.style.setProperty(`--${name}`, `${Math.round(size)}px`);
    box.classList.toggle("zoomed", view.scale > 0);
    box.classList.toggle("pixels", zoom >= 2);
    find("#zoom").textContent = `${Math.round(100 * zoom)}%`;
  }

  // The point at (right, down) from the middle of the pane stays where it is.
  function zoomTo(wanted, right = 0, down = 0) {
    const [before, after] = [scale(), Math.min(wanted, Math.max(MOST_ZOOM, 2 * fitting()))];
    view = { scale: after, x: view.x + right / before - right / after, y: view.y + down / before - down / after };
    place();
  }

  function move(right, down) {
    view = { ...view, x: view.x - right / scale(), y: view.y - down / scale() };
    place();
  }

  function listen(pane) {
    const touches = new Map();
    const fromMiddle = (x, y, { left, top, width, height } = pane.getBoundingClientRect()) => [x - left - width / 2, y - top - height / 2];
    pane.addEventListener("pointerdown", (event) => {
      touches.set(event.pointerId, [event.x, event.y]);
      pane.setPointerCapture(event.pointerId);
    });
    for (const end of ["pointerup", "pointercancel"]) pane.addEventListener(end, (event) => touches.delete(event.pointerId));
    pane.addEventListener("pointermove", ({ pointerId, x, y }) => {
      if (!touches.has(pointerId)) return;
      const [oldX, oldY] = touches.get(pointerId);
      const other = [...touches].find(([id]) => id !== pointerId)?.[1];
      touches.set(pointerId, [x, y]);
      if (!other) return move(x - oldX, y - oldY);
      const spread = Math.hypot(x - other[0], y - other[1]) / (Math.hypot(oldX - other[0], oldY - other[1]) || 1);
      zoomTo(scale() * spread, ...fromMiddle(...other));
    });
    pane.addEventListener("dblclick", (event) => zoomTo(2 * scale(), ...fromMiddle(event.x, event.y)));
    pane.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return; // A pinch on a touchpad. A plain wheel scrolls the page.
      event.preventDefault();
      zoomTo(scale() * 2 ** -Math.max(Math.min(event.deltaY / 50, 0.5), -0.5), ...fromMiddle(event.x, event.y));
    });
    pane.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      if (!step || !view.scale) return;
      event.preventDefault();
      move(...step);
    });
  }

  function draw() {
    box.style.setProperty("--shape", photo.width / photo.height);
    box.classList.toggle("upright", photo.height > 1.3 * photo.width);
    models.forEach((model, side) => {
      const score = hasMasks(model) ? `${MAIN_METRICS[0].title} ${photo.scores[model.id]} on this photo` : "";
      figures[side].firstChild.replaceChildren(element("b", "", model.name), element("small", "", score));
      [panes[side].hidden, notes[side].hidden] = [!hasMasks(model), hasMasks(model)];
      notes[side].replaceChildren(...(hasMasks(model) ? [] : withoutMasks(model)));
      if (hasMasks(model)) showMasks(panes[side], photo, model);
    });
    place();
  }

  panes.forEach(listen);
  find("#photo").addEventListener("change", ({ target }) => {
    photo = DATA.photos[target.value];
    view.scale = 0;
    draw();
  });
  makeSwitch("#layers", (layers) => (find("#masks").dataset.layers = layers));
  const zooms = { in: () => 2 * scale(), out: () => scale() / 2, fit: fitting, pixels: () => 1 };
  for (const [name, wanted] of Object.entries(zooms)) find(`#zoom-${name}`).addEventListener("click", () => zoomTo(wanted()));
  new ResizeObserver(place).observe(box);
  return (...shown) => {
    models = shown;
    draw();
  };
}
