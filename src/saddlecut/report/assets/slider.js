// The slider for the number of clusters, and its labels.

const MIN_TICK_GAP = 2;

const slider = getElement("slider");
const ticks = [...(getElement("ticks")?.children ?? [])];

function getTickPriority(index) {
  if (index === state.levelIndex) return 4;
  if (index === data.fittedIndex) return 3;
  if (ticks[index].classList.contains("candidate")) return 2;
  return index === 0 || index === ticks.length - 1 ? 1 : 0;
}

// Hides each label that would overlap one of higher priority.
function layOutTicks() {
  const boxes = ticks.map((tick) => tick.getBoundingClientRect());
  const visibleBoxes = [];
  const indices = [...ticks.keys()].sort((first, second) => getTickPriority(second) - getTickPriority(first));
  for (const index of indices) {
    const box = boxes[index];
    const overlaps = visibleBoxes.some(({ left, right }) => box.left < right + MIN_TICK_GAP && left < box.right + MIN_TICK_GAP);
    ticks[index].style.visibility = overlaps ? "hidden" : "";
    if (!overlaps) visibleBoxes.push(box);
  }
}

function renderSlider() {
  if (!slider) return;
  const countText = formatCount(getLevel().colors.length, "cluster");
  slider.value = state.levelIndex;
  slider.ariaValueText = countText;
  getElement("cluster-count").value = countText;
  const resetButton = getElement("reset-level");
  const fittedCount = data.levels[data.fittedIndex].colors.length;
  resetButton.disabled = state.levelIndex === data.fittedIndex;
  resetButton.textContent = resetButton.disabled ? "drag for fewer or more" : `back to the fitted ${fittedCount}`;
  for (const [index, tick] of ticks.entries()) tick.classList.toggle("current", index === state.levelIndex);
  layOutTicks();
}

function initializeSlider(setLevel) {
  if (!slider) return;
  slider.oninput = () => setLevel(slider.valueAsNumber);
  getElement("reset-level").onclick = () => setLevel(data.fittedIndex);
  for (const [index, tick] of ticks.entries()) {
    tick.style.left = `${(100 * index) / (ticks.length - 1)}%`;
    tick.onclick = () => setLevel(index);
  }
}
