// The size bar, the cluster cards and the search over them.

const MAX_UNSCROLLED_CARDS = 5;
const MIN_LABELED_SEGMENT_FRACTION = 0.05;
const DIRECTION_LABELS = {
  high: "▲ high",
  low: "▼ low",
  medium: "◆ medium",
  frequent: "▲ frequent",
  near: "● near",
};

function createFeatureList(features) {
  const header = ["distinguishing columns", "", "", "cluster", "all rows"].map((text) => createElement("span", "", text));
  const rows = features.map(([label, , direction, effectSize, clusterValue, overallValue]) => {
    const bar = createElement("span", "bar");
    bar.style.setProperty("--length", `${100 * Math.abs(effectSize)}%`);
    return createElement(
      "div",
      "feature",
      createBreakableText(label),
      createElement("span", "direction", DIRECTION_LABELS[direction]),
      bar,
      createElement("span", "cluster-value", clusterValue),
      createElement("span", "overall-value", overallValue),
    );
  });
  return createElement("div", "features", createElement("div", "feature-header", ...header), ...rows);
}

function createKeywordList(keywords) {
  const chips = keywords.map(([term, clusterFraction, overallFraction]) => {
    const chip = createElement("span", "", `${term} `, createElement("small", "", clusterFraction));
    chip.title = `In ${clusterFraction} of this cluster's texts, and ${overallFraction} of all texts`;
    return chip;
  });
  return createElement("div", "keywords", ...chips);
}

function createCard({ label, name, size, keywords, features, examples }) {
  const sizeText = createElement("span", "size", `${formatCount(size, "row")} · ${formatShare(size)}`);
  const heading = createElement("button", "card-heading", createClusterTag(label), createElement("b", "", name), sizeText);
  const card = createElement("article", "card", heading);
  if (keywords.length) card.append(createKeywordList(keywords));
  if (features.length) card.append(createFeatureList(features));
  if (examples) card.append(createExamples(examples));
  return bindToCluster(card, label);
}

function createSizeSegment({ label, name, size }) {
  const fraction = size / data.rowCount;
  const hasLabel = fraction > MIN_LABELED_SEGMENT_FRACTION && label !== NOISE;
  const segment = createElement("span", "", hasLabel ? formatClusterId(label) : "");
  segment.title = `${formatClusterId(label)}: ${name} (${formatCount(size, "row")})`;
  segment.style.flex = `0 0 ${100 * fraction}%`;
  return bindToCluster(segment, label);
}

function renderCards() {
  const cards = getCards();
  const elements = cards.map(createCard);
  const unlistedRowCount = data.rowCount - cards.reduce((total, { size }) => total + size, 0);
  if (unlistedRowCount) {
    const clusters = formatCount(getLevel().colors.length - getLevel().cards.length, "smaller cluster");
    elements.push(createElement("p", "card", `Not listed: ${clusters} with ${formatCount(unlistedRowCount, "row")}.`));
  }
  getElement("size-bar").replaceChildren(...cards.map(createSizeSegment));
  getElement("cards").replaceChildren(...elements);
  getElement("overview").classList.toggle("scrolling", cards.length > MAX_UNSCROLLED_CARDS);
}

const splitWords = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

// A card matches if its id equals the query, or if each comma-separated part of the query matches one of its phrases.
// A part matches a phrase if each of its words starts a word of the phrase.
function matchesQuery({ label, name, keywords, features }, query) {
  if (formatClusterId(label) === query) return true;
  if (/^\d+$/.test(query)) return false;
  const phrases = [...name.split(", "), ...keywords.map(([term]) => term), ...features.flatMap((feature) => feature.slice(0, 2))];
  const phraseWords = phrases.map(splitWords);
  const matchesPhrase = (queryWords, words) => queryWords.every((prefix) => words.some((word) => word.startsWith(prefix)));
  const parts = query.split(",").map(splitWords);
  return parts.every((queryWords) => phraseWords.some((words) => matchesPhrase(queryWords, words)));
}

function findMatchingLabels(query) {
  if (!query) return null;
  const cards = getCards().filter((card) => matchesQuery(card, query));
  return new Set(cards.map(({ label }) => label));
}
