// The tables of example rows, outliers and all clusters.

const MIN_LONG_TEXT_LENGTH = 40;
const MAX_UNSCROLLED_ROWS = 50;
const NUMBER_PATTERN = /^[-+<>]?[\d.,e+-]*%?$/;

function getColumnClass(cells) {
  const texts = cells.map((cell) => cell.textContent ?? cell);
  if (texts.every((text) => NUMBER_PATTERN.test(text))) return "number";
  return texts.some((text) => text.length > MIN_LONG_TEXT_LENGTH) ? "text long-text" : "text";
}

// Each of `columns` has a `heading` and `cells`, and optionally a `className`.
function createTable(columns) {
  const headRow = createElement("tr");
  const bodyRows = columns[0].cells.map(() => createElement("tr"));
  for (const { heading, cells, className = getColumnClass(cells) } of columns) {
    headRow.append(createElement("th", className, createBreakableText(heading)));
    for (const [index, content] of cells.entries()) {
      const cell = createElement("td", className, content);
      cell.dataset.heading = heading;
      bodyRows[index].append(cell);
    }
  }
  const table = createElement("table", "", createElement("thead", "", headRow), createElement("tbody", "", ...bodyRows));
  return createElement("div", "table-container", table);
}

// A table that is wider than its container switches to a layout in which each row wraps, so that nothing is cut.
function fitTables() {
  const containers = [...document.querySelectorAll(".table-container")];
  for (const container of containers) container.classList.remove("stacked");
  const overflowing = containers.filter((container) => container.scrollWidth > container.clientWidth);
  for (const container of overflowing) container.classList.add("stacked");
}

function getDataColumns({ rows, header, cells }) {
  const columns = header.map((heading, index) => ({ heading, cells: cells.map((rowCells) => rowCells[index]) }));
  const { textHeader, texts } = data.shownRows;
  if (!texts) return columns;
  return [{ heading: textHeader, cells: rows.map((row) => texts[row]), className: "text long-text" }, ...columns];
}

function createGallery(rows, getCaption) {
  const figures = rows.map((row, index) => {
    const image = Object.assign(new Image(), { src: data.shownRows.thumbnails[row], alt: `row ${data.rowNames[row]}` });
    return createElement("figure", "", image, ...getCaption(row, index));
  });
  return createElement("div", "gallery", ...figures);
}

function createExamples(examples) {
  const formatRowName = (row, index) => (index ? data.rowNames[row] : `${data.rowNames[row]}\u00a0★`);
  if (data.shownRows.thumbnails) return createGallery(examples.rows, (row, index) => [formatRowName(row, index)]);
  const rowNames = { heading: "row", cells: examples.rows.map(formatRowName), className: "text" };
  return createTable([rowNames, ...getDataColumns(examples)]);
}

function createOutlierTable() {
  const { rows, scores } = data.outliers;
  const { labels, outlierReasons } = getLevel();
  const tags = rows.map((row) => createClusterTag(labels[row]));
  if (data.shownRows.thumbnails) {
    return createGallery(rows, (row, index) => [`row ${data.rowNames[row]}\nscore ${scores[index]}\n`, tags[index]]);
  }
  const columns = [
    { heading: "row", cells: rows.map((row) => data.rowNames[row]), className: "text" },
    { heading: "score", cells: scores },
    { heading: "cluster", cells: tags, className: "text" },
  ];
  if (outlierReasons.length) columns.push({ heading: "most unusual in its cluster", cells: outlierReasons });
  return createTable([...columns, ...getDataColumns(data.outliers)]);
}

// Each column has one sort key per cluster, and one more cell for all rows.
function getComparisonColumns() {
  const { cards, comparison } = getLevel();
  const sizes = cards.map(({ size }) => size);
  const headings = cards.map(({ label, name }) =>
    createElement("span", "cluster-heading", createClusterTag(label), createElement("span", "", name)),
  );
  const columns = [
    { heading: "cluster", cells: [...headings, "all rows"], sortKeys: cards.map((_, index) => -index), className: "text name" },
    { heading: "rows", cells: [...sizes, data.rowCount].map(formatInteger), sortKeys: sizes },
    { heading: "share", cells: [...sizes, data.rowCount].map(formatShare), sortKeys: sizes },
  ];
  if (cards.some(({ keywords }) => keywords.length)) {
    const cells = cards.map(({ name, keywords }) => {
      const namePhrases = name.split(", ");
      return keywords.map(([term]) => term).filter((term) => !namePhrases.includes(term)).join(", ");
    });
    columns.push({ heading: "more keywords", cells: [...cells, ""], sortKeys: cells, className: "text long-text" });
  }
  for (const { label, cells, overall, deviations } of comparison) {
    const className = deviations ? "number" : "text";
    columns.push({ heading: label, cells: [...cells, overall], sortKeys: deviations ?? cells, deviations, className });
  }
  return columns;
}

// Orders numbers from high to low, and text alphabetically.
const compareSortKeys = (first, second) => (typeof first === "string" ? first.localeCompare(second) : second - first);

function createComparisonTable() {
  const { cards } = getLevel();
  const columns = getComparisonColumns();
  const container = createTable(columns);
  const body = container.querySelector("tbody");
  const rows = [...body.rows];
  const totalRow = rows.pop();
  totalRow.className = "total";
  for (const [index, row] of rows.entries()) bindToCluster(row, cards[index].label);

  const headings = [...container.querySelectorAll("th")];
  for (const [columnIndex, { sortKeys, deviations = [] }] of columns.entries()) {
    for (const [index, deviation] of deviations.entries()) {
      const cell = rows[index].cells[columnIndex];
      cell.classList.add(deviation > 0 ? "above" : "below");
      cell.style.setProperty("--strength", Math.abs(deviation));
    }
    const heading = headings[columnIndex];
    heading.replaceChildren(createElement("button", "", ...heading.childNodes));
    heading.onclick = () => {
      const isDescending = heading.ariaSort !== "descending";
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = isDescending ? "descending" : "ascending";
      const order = [...rows.keys()].sort((first, second) => compareSortKeys(sortKeys[first], sortKeys[second]));
      if (!isDescending) order.reverse();
      body.replaceChildren(...order.map((index) => rows[index]), totalRow);
    };
  }
  return container;
}

function renderTables() {
  getElement("comparison").replaceChildren(createComparisonTable());
  getElement("comparison").classList.toggle("scrolling", getLevel().cards.length > MAX_UNSCROLLED_ROWS);
  getElement("comparison-hint").hidden = !getLevel().comparison.some(({ deviations }) => deviations);
  getElement("outliers")?.replaceChildren(createOutlierTable());
}
