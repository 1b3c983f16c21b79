// Zooming, panning, choosing ranks, and the details under the pointer. Names from the trace only ever become text nodes.

const element = id => document.getElementById(id);
// In nanoseconds.
const NARROWEST_VIEW = 100;
const whole = { from: data.start, to: Math.max(data.end, data.start + NARROWEST_VIEW) };
const view = { ...whole, ranks: data.ranks, showsMessages: true, showsPath: true };
let drawn, isRedrawDue = false, problem = "";

function redraw() {
  isRedrawDue = false;
  drawn = draw(view);
  const step = (view.to - view.from) / 1000, [from, to] = [view.from, view.to].map(time => showTime(time, step).replace(" ", ""));
  const chosen = view.ranks.length > 0 && view.ranks.length < data.ranks.length ? ` --ranks ${showRanks(view.ranks.map(it => it.rank))}` : "";
  element("view").textContent = `Showing ${view.ranks.length} of ${data.ranks.length} ranks, --from ${from} --to ${to}${chosen}`;
  element("notes").textContent = [problem, ...drawn.notes].join(" ").trim();
}

function update(changes) {
  Object.assign(view, changes);
  if (!isRedrawDue) requestAnimationFrame(redraw);
  isRedrawDue = true;
}

function show(start, length) {
  const from = Math.max(whole.from, Math.min(start, whole.to - length));
  update({ from, to: from + length });
}

// The time `fixed` stays where it is.
function zoom(factor, fixed = (view.from + view.to) / 2) {
  const before = view.to - view.from;
  const length = Math.max(NARROWEST_VIEW, Math.min(before * factor, whole.to - whole.from));
  show(fixed - (fixed - view.from) * length / before, length);
}

const siteBoxes = new Map();
for (const site of new Set(data.ranks.map(rank => rank.site))) {
  siteBoxes.set(site, Object.assign(document.createElement("input"), { type: "checkbox", checked: true, onchange: chooseRanks }));
}
for (const [site, box] of siteBoxes.size > 1 ? siteBoxes : []) {
  element("sites").appendChild(document.createElement("label")).append(box, ` ${data.sites[site]}`);
}

function chooseRanks() {
  const items = element("ranks").value.split(",").filter(item => item.trim());
  const ranges = items.map(item => /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(item));
  problem = ranges.includes(null) ? "Write ranks such as 0-3,8." : "";
  const isListed = rank => problem || ranges.length === 0 || ranges.some(([, first, last]) => first <= rank && rank <= (last ?? first));
  update({ ranks: data.ranks.filter(it => siteBoxes.get(it.site).checked && isListed(it.rank)) });
}

function distance({ x0, y0, x1, y1 }, x, y) {
  const along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2 || 1);
  const part = Math.max(0, Math.min(1, along));
  return Math.hypot(x0 + part * (x1 - x0) - x, y0 + part * (y1 - y0) - y);
}

function showShares(shares) {
  return STATES.flatMap(({ name }, state) => shares[state] >= 0.005 ? `${Math.round(100 * shares[state])}% ${name}` : []).join(", ");
}

function describeRank(rank, time) {
  const lines = [`rank ${rank.rank} on ${data.sites[rank.site]}/${rank.node}`];
  const piece = intervalAt(rank.pieces, time), region = intervalAt(rank.regions, time);
  if (piece?.state === MERGED) {
    lines.push(`${showTime(piece.end - piece.start)} summarised: ${showShares(piece.shares)}`);
    if (piece.shares[WORK] < 1) lines.push(`mostly in ${showCall(piece.label)}`);
  } else if (piece) {
    lines.push(`${STATES[piece.state].name}, ${showTime(piece.end - piece.start)}`);
    if (piece.state !== WORK) lines.push(showCall(piece.label));
    if (piece.peer >= 0) lines.push(`peer: rank ${piece.peer}, ${showSize(piece.bytes)}`);
  }
  if (region) lines.push(`region ${data.labels[region.label][0]}`);
  if (intervalAt(path, time)?.rank === rank.rank) lines.push("on the critical path");
  return lines;
}

function describe(x, y) {
  const row = drawn.rows[Math.floor((y - TOP) / drawn.rowHeight)];
  if (!row || x < LEFT || x > LEFT + drawn.width) return [];
  const lines = row.length === 1 ? describeRank(row[0], drawn.time(x)) : [
    `ranks ${showRanks(row.map(it => it.rank))} at ${data.sites[row[0].site]}`,
    showShares(sharesByColumn(row, { from: drawn.time(x), to: drawn.time(x + 1) }, 1)),
  ];
  const near = drawn.lines.find(line => distance(line, x, y) < 3)?.message;
  if (near) {
    lines.push(`message from rank ${near.from} to rank ${near.to}, ${showSize(near.bytes)}, ${showTime(near.end - near.start)}`);
    lines.push(`sent by ${showCall(near.label)}`);
  }
  return lines;
}

let grabbedTime;
canvas.onpointerdown = event => {
  grabbedTime = drawn.time(event.offsetX);
  canvas.setPointerCapture(event.pointerId);
};
canvas.onlostpointercapture = () => { grabbedTime = undefined; };
canvas.onpointerleave = () => { element("tip").hidden = true; };
canvas.onpointermove = event => {
  const tip = element("tip"), length = view.to - view.from;
  if (grabbedTime !== undefined) show(grabbedTime - (event.offsetX - LEFT) / drawn.width * length, length);
  tip.textContent = grabbedTime === undefined ? describe(event.offsetX, event.offsetY).join("\n") : "";
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
};
canvas.addEventListener("wheel", event => {
  if (event.offsetX < LEFT) return;
  event.preventDefault();
  element("tip").hidden = true;
  // One notch of a wheel is about 100 pixels, or 3 lines.
  const notches = event.deltaY / (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 100 : 3);
  zoom(1.3 ** notches, view.from + (event.offsetX - LEFT) / drawn.width * (view.to - view.from));
}, { passive: false });

element("zoom-in").onclick = () => zoom(0.5);
element("zoom-out").onclick = () => zoom(2);
element("reset").onclick = () => update(whole);
element("ranks").oninput = chooseRanks;
element("show-messages").onchange = event => update({ showsMessages: event.target.checked });
element("show-path").onchange = event => update({ showsPath: event.target.checked });
new ResizeObserver(() => update({})).observe(element("legend"));

for (const { name, rgb } of STATES) {
  const key = element("legend").appendChild(Object.assign(document.createElement("span"), { className: "key" }));
  key.appendChild(document.createElement("i")).style.background = `rgb(${rgb})`;
  key.append(name);
}
redraw();
