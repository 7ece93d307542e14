// Builds a scatter plot of the drawn rows with BokehJS.

const AXIS_LABEL_COLOR = "#667085";
const AXIS_LINE_COLOR = "#e4e7ec";
const GRID_COLOR = "#f1f3f6";
const AXIS_FONT = "system-ui, sans-serif";

function decodeFloats(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Float64Array(bytes.buffer);
}

function createSource() {
  const columns = { row: data.rowNames, caption: data.captions ?? data.rowNames };
  for (const [name, base64] of Object.entries(data.figures.columns)) columns[name] = decodeFloats(base64);
  return new Bokeh.ColumnDataSource({ data: columns, name: "rows" });
}

function formatDegrees(degrees, positiveSuffix, negativeSuffix) {
  const wrapped = degrees - 360 * Math.round(degrees / 360);
  const magnitude = Number(Math.abs(wrapped).toFixed(6));
  if (magnitude === 0 || magnitude === 180) return `${magnitude}°`;
  return `${magnitude}°${wrapped > 0 ? positiveSuffix : negativeSuffix}`;
}

const formatLongitude = (degrees) => formatDegrees(degrees, "E", "W");
const formatLatitude = (degrees) => (Math.abs(degrees) > 90 ? "" : formatDegrees(degrees, "N", "S"));

// A `label` of null hides the axis and its grid.
function styleAxis(axis, grid, label) {
  grid.setv({ visible: label !== null, grid_line_color: GRID_COLOR });
  axis.setv({
    visible: label !== null,
    axis_label: new Bokeh.PlainText({ text: label ?? "" }), // a plain string between dollar signs would be typeset
    formatter: new Bokeh.BasicTickFormatter({ power_limit_high: 8 }),
    axis_label_text_font_style: "normal",
    axis_label_text_font: AXIS_FONT,
    axis_label_text_color: AXIS_LABEL_COLOR,
    major_label_text_font: AXIS_FONT,
    major_label_text_color: AXIS_LABEL_COLOR,
    axis_line_color: AXIS_LINE_COLOR,
    major_tick_line_color: AXIS_LINE_COLOR,
    minor_tick_line_color: null,
  });
}

function useDegreeTicks(axis, grid, formatTick) {
  axis.ticker = new Bokeh.AdaptiveTicker({ mantissas: [1, 1.5, 3, 6], max_interval: 60 });
  grid.ticker = axis.ticker;
  // CustomJSTickFormatter needs eval, which the content security policy forbids.
  axis.formatter.doFormat = (values) => values.map(formatTick);
}

function createFigure(source, xField, yField, { axisLabels, markerSize, aspectRatio, isGeographic }) {
  const wheelZoom = new Bokeh.WheelZoomTool({ modifiers: { ctrl: true } }); // the wheel alone scrolls the page
  const figure = Bokeh.Plotting.figure({
    tools: ["pan", "box_zoom", wheelZoom, "reset", "save"],
    sizing_mode: "stretch_both",
    match_aspect: Boolean(aspectRatio),
    aspect_scale: aspectRatio ?? 1,
    toolbar_inner: true,
    outline_line_color: null,
    lod_threshold: null,
    min_border: 8,
    min_border_right: 16,
  });
  figure.toolbar.setv({ logo: null, autohide: true, active_scroll: wheelZoom });
  const markers = figure.scatter({
    source,
    x: { field: xField },
    y: { field: yField },
    size: markerSize,
    fill_color: { field: "color" },
    fill_alpha: 0.8,
    line_color: null,
  });
  const tooltips = [["row", "@row"], ["cluster", "@cluster"]];
  if (data.captions) tooltips.push([data.captionHeader, "@caption"]);
  figure.add_tools(new Bokeh.HoverTool({ tooltips, renderers: [markers], limit: 1, visible: false }));

  const [xAxis] = figure.xaxes;
  const [yAxis] = figure.yaxes;
  const [xGrid] = figure.xgrids;
  const [yGrid] = figure.ygrids;
  styleAxis(xAxis, xGrid, axisLabels[0]);
  styleAxis(yAxis, yGrid, axisLabels[1]);
  if (isGeographic) {
    useDegreeTicks(xAxis, xGrid, formatLongitude);
    useDegreeTicks(yAxis, yGrid, formatLatitude);
  }
  return figure;
}
