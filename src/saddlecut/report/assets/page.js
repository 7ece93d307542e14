// Connects the controls to the state, and renders the page.

const searchInput = getElement("search");

function formatStatus() {
  if (state.selectedLabel === NOISE) return "Selected: rows with no cluster";
  if (state.selectedLabel !== null) return `Selected: cluster ${formatClusterId(state.selectedLabel)}`;
  if (state.matchingLabels) return `Matches: ${state.matchingLabels.size} of ${formatCount(getLevel().cards.length, "cluster")}`;
  return "";
}

// Applies the selection and the search to the elements that are already rendered.
function renderSelection() {
  for (const element of document.querySelectorAll("article[data-label], tr[data-label]")) {
    const label = Number(element.dataset.label);
    const isSelected = label === state.selectedLabel;
    element.classList.toggle("selected", isSelected);
    element.hidden = !isSelected && state.matchingLabels !== null && !state.matchingLabels.has(label);
  }
  getElement("status").value = formatStatus();
  getElement("show-all").disabled = state.selectedLabel === null && !searchInput.value;
  renderPlots();
}

// Selects the cluster `label`, or deselects it if it is selected. A `label` of null clears the selection.
function selectCluster(label, shouldScroll = true) {
  state.selectedLabel = label === state.selectedLabel ? null : label;
  renderSelection();
  const isBesideMap = getElement("cards").getBoundingClientRect().left > getElement("map").getBoundingClientRect().right;
  if (shouldScroll && isBesideMap) document.querySelector("article.selected")?.scrollIntoView({ block: "nearest" });
}

function applySearch() {
  state.selectedLabel = null;
  state.matchingLabels = findMatchingLabels(searchInput.value.trim());
  renderSelection();
  fitTables();
}

function showAll() {
  searchInput.value = "";
  applySearch();
}

function setLevel(index) {
  state.levelIndex = index;
  renderSlider();
  renderCards();
  renderTables();
  applySearch();
}

document.addEventListener("click", ({ target }) => {
  const element = target.closest("[data-label]");
  const isSelectingText = !target.closest("button") && !getSelection().isCollapsed;
  if (element && !isSelectingText) selectCluster(Number(element.dataset.label), Boolean(target.closest("#map, #size-bar")));
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && showAll(), true);
searchInput.oninput = applySearch;
getElement("show-all").onclick = showAll;
getElement("color-column")?.addEventListener("change", ({ target }) => {
  state.colorColumn = data.colorColumns[target.value] ?? null;
  renderPlots();
});
addEventListener("resize", () => {
  fitTables();
  layOutTicks();
});

initializeSlider(setLevel);
setLevel(data.fittedIndex);
await initializePlots(selectCluster);
document.body.dataset.ready = "";
