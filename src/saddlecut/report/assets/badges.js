// Positions the cluster numbers over a plot so that they neither overlap nor hide a small cluster.

const MAX_BADGES = 80;
const BADGE_HEIGHT = 19;
const BADGE_PADDING = 12;
const BADGE_CHARACTER_WIDTH = 8;
const BADGE_MARGIN = 3;
const GRID_CELL_SIZE = 4;
const OFFSET_COST = 0.004; // per pixel, relative to hiding one whole cluster

// Candidate offsets from the anchor in pixels, nearest first.
const BADGE_OFFSETS = [[0, 0]];
for (const radius of [22, 32, 44]) {
  for (let step = 0; step < 8; step++) {
    const angle = ((step - 1) * Math.PI) / 4;
    BADGE_OFFSETS.push([radius * Math.cos(angle), radius * Math.sin(angle)]);
  }
}

// Returns a function that gives the fractions of clusters, summed over the clusters, whose points lie in a box.
function buildCoverageFunction(xs, ys, frame) {
  const { labels } = getLevel();
  const pointCounts = new Map();
  for (const [row, label] of labels.entries()) {
    if (Number.isFinite(xs[row])) pointCounts.set(label, (pointCounts.get(label) ?? 0) + 1);
  }
  const getCell = (coordinate) => Math.floor(coordinate / GRID_CELL_SIZE);
  const columnCount = getCell(frame.right) + 1;
  const grid = new Float32Array(columnCount * (getCell(frame.bottom) + 1));
  for (const [row, label] of labels.entries()) {
    if (label === NOISE || !frame.contains(xs[row], ys[row])) continue;
    grid[getCell(ys[row]) * columnCount + getCell(xs[row])] += 1 / pointCounts.get(label);
  }
  return ({ left, right, top, bottom }) => {
    let coverage = 0;
    for (let y = getCell(top); y <= getCell(bottom); y++) {
      for (let x = getCell(left); x <= getCell(right); x++) coverage += grid[y * columnCount + x];
    }
    return coverage;
  };
}

function getBadgeBox(x, y, text) {
  const halfWidth = (BADGE_PADDING + BADGE_CHARACTER_WIDTH * text.length) / 2 + BADGE_MARGIN;
  const halfHeight = BADGE_HEIGHT / 2 + BADGE_MARGIN;
  return { x, y, left: x - halfWidth, right: x + halfWidth, top: y - halfHeight, bottom: y + halfHeight };
}

function doBoxesOverlap(first, second) {
  return first.left < second.right && second.left < first.right && first.top < second.bottom && second.top < first.bottom;
}

function createBadge({ label, name }, box, anchorX, anchorY) {
  const badge = bindToCluster(createElement("button", "badge", formatClusterId(label)), label);
  badge.title = name;
  Object.assign(badge.style, { left: `${box.x}px`, top: `${box.y}px` });
  const length = Math.hypot(anchorX - box.x, anchorY - box.y);
  if (!length) return [badge];
  const leaderLine = createElement("span", "leader-line");
  const angle = Math.atan2(anchorY - box.y, anchorX - box.x);
  Object.assign(leaderLine.style, { left: badge.style.left, top: badge.style.top, width: `${length}px`, rotate: `${angle}rad` });
  return [leaderLine, badge];
}

// `xs` and `ys` are the screen coordinates of all rows, and `frame` is the Bokeh bounding box of the plot area.
function createBadges(xs, ys, frame, getAnchorRow) {
  const computeCoverage = buildCoverageFunction(xs, ys, frame);
  const cards = getLevel().cards.filter(({ label }) => isHighlighted(label));
  const occupiedBoxes = [];
  const elements = [];
  for (const card of cards.slice(0, MAX_BADGES)) {
    const row = getAnchorRow(card);
    if (!frame.contains(xs[row], ys[row])) continue;
    let bestBox = null;
    let minCost = Infinity;
    for (const [dx, dy] of BADGE_OFFSETS) {
      const box = getBadgeBox(xs[row] + dx, ys[row] + dy, formatClusterId(card.label));
      if (!frame.contains(box.left, box.top) || !frame.contains(box.right, box.bottom)) continue;
      if (occupiedBoxes.some((other) => doBoxesOverlap(box, other))) continue;
      const cost = computeCoverage(box) + OFFSET_COST * Math.hypot(dx, dy);
      if (cost >= minCost) continue;
      bestBox = box;
      minCost = cost;
    }
    if (!bestBox) continue;
    occupiedBoxes.push(bestBox);
    elements.push(...createBadge(card, bestBox, xs[row], ys[row]));
  }
  return elements;
}
