// Not anchors: inside a notebook's frame, those would load the notebook's own address.
for (const link of document.querySelectorAll("nav span")) {
  link.onclick = () => document.getElementById(link.dataset.section).scrollIntoView();
  link.onkeydown = (event) => event.key === "Enter" && link.click();
}

const touch = matchMedia("(pointer: coarse)").matches; // dragging must scroll the page, not zoom
const axis = { automargin: true, fixedrange: touch, gridcolor: "#eceff3", zerolinecolor: "#c5ccd5" };
const look = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#5f6b7a" },
  margin: { l: 8, r: 8, t: 8, b: 8 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemsizing: "trace" },
  hovermode: "x unified",
  hoverlabel: { namelength: -1 },
  xaxis: { ...axis, showgrid: false, zeroline: false },
  yaxis: axis,
};

// One figure a turn, so that the verdict can be read while the rest are drawn.
(async () => {
  for (const [index, element] of document.querySelectorAll(".plot").entries()) {
    const { data, layout } = figures[index];
    await Plotly.newPlot(element, data, { ...layout, template: { layout: look } }, { displayModeBar: false, responsive: true });
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
})();
