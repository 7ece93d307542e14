// The two Bokeh plots: their colors, legend, badges and pointer events.

const DIMMED_COLOR = "#e8eaee";
const SEQUENTIAL_COLORS = [[242, 222, 110], [124, 200, 112], [36, 152, 138], [52, 94, 142], [68, 16, 92]];
const FIRST_CODE_CHARACTER = "@".charCodeAt(0);
const MAX_CLICK_DISTANCE = 24;
const MAX_CLICK_MOVEMENT = 5;
const MAX_PRINT_WIDTH = 620;

const source = createSource();

function interpolateColor(fraction) {
  const position = fraction * (SEQUENTIAL_COLORS.length - 1);
  const index = Math.min(Math.floor(position), SEQUENTIAL_COLORS.length - 2);
  const [start, end] = SEQUENTIAL_COLORS.slice(index);
  const channels = start.map((value, channel) => Math.round(value + (position - index) * (end[channel] - value)));
  return `rgb(${channels.join(",")})`;
}

function getColumnPalette({ colors, binCount }) {
  return colors ?? Array.from({ length: binCount }, (_, bin) => interpolateColor(bin / (binCount - 1)));
}

function getRowColors() {
  const { labels } = getLevel();
  if (!state.colorColumn) return labels.map(getColor);
  const palette = getColumnPalette(state.colorColumn);
  return labels.map((_, row) => palette[state.colorColumn.codes.charCodeAt(row) - FIRST_CODE_CHARACTER] ?? NOISE_COLOR);
}

function createLegendEntry(text, color) {
  const swatch = createElement("span", "swatch");
  swatch.style.background = color;
  return createElement("span", "", swatch, text);
}

function createLegend(column) {
  const palette = getColumnPalette(column);
  const entries = column.categories?.map((category, index) => createLegendEntry(category, palette[index])) ?? [];
  if (!column.categories) {
    const gradient = createElement("span", "gradient");
    gradient.style.background = `linear-gradient(to right, ${palette.join(",")})`;
    entries.push(createElement("span", "", column.low, gradient, column.high));
  }
  if (column.codes.includes("?")) entries.push(createLegendEntry("(missing)", NOISE_COLOR));
  return entries;
}

function renderPlots() {
  const { labels, cards } = getLevel();
  const names = new Map(cards.map(({ label, name }) => [label, `${formatClusterId(label)}: ${name}`]));
  const cluster = labels.map((label) => names.get(label) ?? formatClusterId(label));
  const color = getRowColors().map((rowColor, row) => (isHighlighted(labels[row]) ? rowColor : DIMMED_COLOR));
  source.data = { ...source.data, color, cluster };
  getElement("legend")?.replaceChildren(...(state.colorColumn ? createLegend(state.colorColumn) : []));
}

// Returns the row nearest to the median position of a cluster on the map.
function findCentralRow(card) {
  const { x, y } = source.data;
  const { labels } = getLevel();
  const rows = [...labels.keys()].filter((row) => labels[row] === card.label && !Number.isNaN(x[row]));
  const computeMedian = (values) => Float64Array.from(rows, (row) => values[row]).sort()[rows.length >> 1];
  const centerX = computeMedian(x);
  const centerY = computeMedian(y);
  const computeDistance = (row) => Math.hypot(x[row] - centerX, y[row] - centerY);
  return rows.reduce((nearest, row) => (computeDistance(row) < computeDistance(nearest) ? row : nearest), rows[0]);
}

function getScreenCoordinates({ view, xField, yField }) {
  return [view.frame.x_scale.v_compute(source.data[xField]), view.frame.y_scale.v_compute(source.data[yField])];
}

function renderOverlay(plot) {
  const { container, view, overlay, getAnchorRow } = plot;
  const [xs, ys] = getScreenCoordinates(plot);
  // Replacing a badge between the press and the release of a click would lose the click.
  const badges = createBadges(xs, ys, view.frame.bbox, getAnchorRow);
  const markup = badges.map((badge) => badge.outerHTML).join("");
  if (markup !== overlay.innerHTML) overlay.replaceChildren(...badges);
  // Bokeh cannot redraw during printing, so the print styles keep the plot's size and scale it to the paper.
  const { width, height } = view.bbox;
  container.style.setProperty("--width", `${width}px`);
  container.style.setProperty("--height", `${height}px`);
  container.style.setProperty("--print-zoom", Math.min(MAX_PRINT_WIDTH / width, 1));
}

function findNearestRow(plot, event) {
  const box = plot.container.getBoundingClientRect();
  const [xs, ys] = getScreenCoordinates(plot);
  let nearestRow = null;
  let minDistance = MAX_CLICK_DISTANCE;
  for (let row = 0; row < xs.length; row++) {
    const distance = Math.hypot(box.x + xs[row] - event.clientX, box.y + ys[row] - event.clientY);
    if (!(distance < minDistance)) continue;
    nearestRow = row;
    minDistance = distance;
  }
  return nearestRow;
}

function attachPointerEvents(plot, selectCluster) {
  const { container, view } = plot;
  // A swipe scrolls the page: the browser handles it, and Bokeh's pan tool does not see it.
  view.canvas_view.events_el.style.touchAction = "manipulation";
  for (const type of ["pointerdown", "pointermove", "pointerup"]) {
    container.addEventListener(type, (event) => event.pointerType === "touch" && event.stopPropagation(), true);
  }
  let pressEvent = null;
  container.addEventListener("pointerdown", (event) => (pressEvent = event), true);
  view.canvas_view.events_el.addEventListener("click", (event) => {
    const isOnToolbar = event.composedPath().some((element) => element.classList?.contains("bk-Toolbar"));
    const movement = Math.hypot(event.clientX - pressEvent.clientX, event.clientY - pressEvent.clientY);
    if (isOnToolbar || movement > MAX_CLICK_MOVEMENT) return;
    const row = findNearestRow(plot, event);
    selectCluster(row === null ? null : getLevel().labels[row]);
  });
}

async function initializePlots(selectCluster) {
  const plots = [
    { id: "map", xField: "x", yField: "y", getAnchorRow: (card) => (card.centralRow ??= findCentralRow(card)) },
    { id: "decision", xField: "density", yField: "distance", getAnchorRow: (card) => card.peak },
  ];
  const bokehDocument = new Bokeh.Document();
  for (const plot of plots) {
    plot.container = getElement(plot.id);
    plot.figure = createFigure(source, plot.xField, plot.yField, data.figures[plot.id]);
    bokehDocument.add_root(plot.figure);
  }
  await Bokeh.embed.add_document_standalone(bokehDocument, document.body, plots.map(({ container }) => container));
  for (const plot of plots) {
    plot.view = Bokeh.index.get_one(plot.figure);
    await plot.view.ready;
    plot.overlay = plot.container.appendChild(createElement("div", "overlay"));
    plot.view.repainted.connect(() => renderOverlay(plot));
    renderOverlay(plot);
    attachPointerEvents(plot, selectCluster);
  }
}
