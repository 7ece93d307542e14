// The page's data and state, and DOM helpers. The template concatenates the scripts into one module.
// Users' text enters the DOM only as text nodes.

const NOISE = -1;
const NOISE_COLOR = "#b4bac4";

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);

const state = {
  levelIndex: data.fittedIndex,
  selectedLabel: null,
  matchingLabels: null, // a Set of labels while there is a search query
  colorColumn: null,
};

const getLevel = () => data.levels[state.levelIndex];
const getColor = (label) => (label === NOISE ? NOISE_COLOR : getLevel().colors[label]);
const formatClusterId = (label) => (label === NOISE ? "noise" : String(getLevel().clusterIds?.[label] ?? label));
const formatInteger = (value) => value.toLocaleString("en");
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatShare(size) {
  const percentage = (100 * size) / data.rowCount;
  if (percentage < 0.1) return "<0.1%";
  if (percentage >= 99.5 && size < data.rowCount) return ">99%";
  return `${percentage.toFixed(percentage < 9.95 ? 1 : 0)}%`;
}

// Returns the level's cards, followed by one for the noise if there is any.
function getCards() {
  const { cards, noiseCount } = getLevel();
  if (!noiseCount) return cards;
  return [...cards, { label: NOISE, name: "no cluster", size: noiseCount, keywords: [], features: [] }];
}

function isHighlighted(label) {
  if (state.selectedLabel !== null) return label === state.selectedLabel;
  return state.matchingLabels?.has(label) ?? true;
}

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// Marks `element` as belonging to a cluster: it gets the cluster's color, and a click on it selects the cluster.
function bindToCluster(element, label) {
  element.dataset.label = label;
  element.style.setProperty("--color", getColor(label));
  return element;
}

const createClusterTag = (label) => bindToCluster(createElement("span", "cluster-tag", formatClusterId(label)), label);

// Returns `text` with a line-break opportunity after each underscore or slash and at each camel-case boundary.
function createBreakableText(text) {
  const parts = text.split(/(?<=[_/])|(?<=[a-z]{3})(?=[A-Z][a-z])/);
  return createElement("span", "", ...parts.flatMap((part) => [part, createElement("wbr")]));
}
