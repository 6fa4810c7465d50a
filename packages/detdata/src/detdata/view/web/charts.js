// Line charts, by Plotly. Only a page that has one carries the library.

const LINE_COLOURS = ["#e6194b", "#2a9d3a", "#4f74f0", "#f58231", "#a94bd0", "#00a5c4", "#f032e6", "#8aa800", "#469990", "#b07830"];
const LINE_DASHES = ["solid", "dash", "dot", "dashdot"];
// Plotly's own toolbar has a button that uploads the data, so ours lists what it may have.
const PLOT_CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]] };

// Plotly reads tags in its labels, and a name must stay text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function showChart(plot, data) {
  const colours = new Map(data.colours);
  const traces = data.lines.map(([name, [x, y, spread]], index) => {
    const named = typeof x[0] === "string";
    return {
      name: plain(name),
      x: named ? x.map(plain) : x,
      y,
      mode: named ? "markers" : x.length > 20 ? "lines" : "lines+markers",
      line: { color: colours.get(name), dash: LINE_DASHES[Math.floor(index / LINE_COLOURS.length) % LINE_DASHES.length] },
      error_y: { array: spread, visible: Boolean(spread) },
    };
  });
  const [paper, ink, rule] = ["paper", "ink", "rule"].map(themeColour);
  const [xaxis, yaxis] = [data.x, data.y].map((text) => (
    { title: { text: plain(text) }, automargin: true, gridcolor: rule, zerolinecolor: rule }));
  Plotly.react(plot, traces, {
    xaxis, yaxis, colorway: LINE_COLOURS, paper_bgcolor: paper, plot_bgcolor: paper, font: { color: ink },
    showlegend: true, height: 360, margin: { l: 60, r: 10, t: 20, b: 50 },
  }, PLOT_CONFIG);
}

const packedPlotly = document.getElementById("plotly");
if (packedPlotly) {
  add(document.head, "script", { textContent: await unpack(packedPlotly.textContent).text() });
  for (const root of document.querySelectorAll(".chart")) {
    const [data, plot] = [JSON.parse(root.firstChild.textContent), add(root, "div")];
    showChart(plot, data);
    onThemeChange(() => showChart(plot, data));
  }
}
