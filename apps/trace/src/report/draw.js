// Draws a view on the canvas. Its cost follows the pieces in view and the pixels.

const LEFT = 150, TOP = 22, RIGHT = 12;
const TALLEST_ROW = 44, THINNEST_ROW = 3, MOST_HEIGHT = 640;
// From this height on, a row has a label, a band for regions, and its states stacked and not blended.
const ROOMY_ROW = 12;
// More would hide the ranks.
const MOST_LINES = 1000;

const canvas = document.getElementById("timeline");

// Where the times and ranks of a view go. Each row has one rank, or several if they do not fit.
function layOut({ from, to, ranks }) {
  const perRow = Math.max(1, Math.ceil(ranks.length * THINNEST_ROW / MOST_HEIGHT));
  const rows = [];
  for (const rank of ranks) {
    const last = rows.at(-1);
    if (last && last.length < perRow && last[0].site === rank.site) last.push(rank); else rows.push([rank]);
  }
  const rowHeight = Math.max(THINNEST_ROW, Math.min(TALLEST_ROW, Math.floor(MOST_HEIGHT / rows.length)));
  const width = Math.max(1, canvas.clientWidth - LEFT - RIGHT);
  const isRoomy = rowHeight >= ROOMY_ROW;
  const barHeight = isRoomy ? Math.round(0.72 * rowHeight) : rowHeight;
  const middles = new Map(rows.flatMap((row, index) => row.map(it => [it.rank, TOP + index * rowHeight + barHeight / 2])));
  return {
    from, to, rows, perRow, rowHeight, barHeight, isRoomy, width, middles,
    x: time => LEFT + (time - from) / (to - from) * width,
    time: x => from + (x - LEFT) / width * (to - from),
  };
}

// For each of `columns` equal slices of the view, each state's share of the row's time.
function sharesByColumn(row, { from, to }, columns) {
  const sums = new Float32Array(columns * STATES.length), scale = columns / (to - from);
  for (const { pieces } of row) {
    for (let index = firstAfter(pieces, from); index < pieces.length && pieces[index].start < to; index++) {
      const { start, end, shares } = pieces[index];
      const left = Math.max(0, (start - from) * scale), right = Math.min(columns, (end - from) * scale);
      for (let column = Math.floor(left); column < right; column++) {
        const part = (Math.min(right, column + 1) - Math.max(left, column)) / row.length;
        for (let state = 0; state < STATES.length; state++) sums[column * STATES.length + state] += part * shares[state];
      }
    }
  }
  return sums;
}

function drawStates(context, layout) {
  const { rows, rowHeight, barHeight, isRoomy, width } = layout;
  const image = new ImageData(width, Math.max(1, rows.length * rowHeight));
  const paint = (column, top, bottom, red, green, blue) => {
    for (let at = 4 * (top * width + column); at < 4 * bottom * width; at += 4 * width) {
      image.data[at] = red;
      image.data[at + 1] = green;
      image.data[at + 2] = blue;
      image.data[at + 3] = 255;
    }
  };
  rows.forEach((row, index) => {
    const sums = sharesByColumn(row, layout, width), top = index * rowHeight;
    for (let column = 0; column < width; column++) {
      let covered = 0, red = 255, green = 255, blue = 255;
      for (let state = 0; state < STATES.length; state++) {
        const share = sums[column * STATES.length + state], rgb = STATES[state].rgb;
        if (isRoomy) {
          paint(column, top + Math.round(covered * barHeight), top + Math.round((covered + share) * barHeight), rgb[0], rgb[1], rgb[2]);
        }
        covered += share;
        red -= share * (255 - rgb[0]);
        green -= share * (255 - rgb[1]);
        blue -= share * (255 - rgb[2]);
      }
      if (!isRoomy) paint(column, top, top + barHeight, red, green, blue);
    }
  });
  // By way of a second canvas, since putImageData ignores the screen's scale.
  const buffer = Object.assign(document.createElement("canvas"), { width, height: image.height });
  buffer.getContext("2d").putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(buffer, LEFT, TOP);
}

function drawRegionsAndNames(context, { rows, rowHeight, barHeight, from, to, x }) {
  rows.forEach(([rank], index) => {
    const top = TOP + index * rowHeight;
    for (const { start, end, label } of intervalsWithin(rank.regions, from, to)) {
      context.fillStyle = regionColours[label];
      context.fillRect(x(start), top + barHeight, x(end) - x(start), Math.ceil((rowHeight - barHeight) / 3));
    }
    context.fillStyle = "#111";
    for (const { start, end, state, label } of intervalsWithin(rank.pieces, from, to)) {
      const left = x(Math.max(start, from)), room = x(Math.min(end, to)) - left - 6, [name] = data.labels[label];
      if (state !== WORK && state !== MERGED && room > 20 && context.measureText(name).width < room) {
        context.fillText(name, left + 3, top + Math.min(barHeight / 2, 7));
      }
    }
  });
}

function drawFrame(context, { rows, rowHeight, barHeight, isRoomy, from, to, width, x }) {
  context.fillStyle = "#333";
  context.strokeStyle = "#333";
  const least = Math.max(1, (to - from) * 110 / width), power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map(factor => factor * power).find(step => step >= least);
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    context.fillRect(Math.round(x(tick * step)), 4, 1, TOP - 4);
    context.fillText(showTime(tick * step, step), x(tick * step) + 4, 10);
  }
  let labelled = -Infinity;
  rows.forEach(([rank], index) => {
    const top = TOP + index * rowHeight, startsSite = index > 0 && rows[index - 1][0].site !== rank.site;
    if (startsSite) context.fillRect(0, top - 1, LEFT + width, 1);
    const nextSite = rows.slice(index + 1, index + Math.ceil(ROOMY_ROW / rowHeight)).some(([it]) => it.site !== rank.site);
    if (isRoomy || ((startsSite || top - labelled >= 2 * ROOMY_ROW) && !nextSite)) {
      context.fillText(`${rank.rank}  ${data.sites[rank.site]}/${rank.node}`, 2, top + Math.max(barHeight / 2, 6), LEFT - 8);
      labelled = top;
    }
  });
}

function stroke(context, style, width, lines) {
  Object.assign(context, { strokeStyle: style, lineWidth: width });
  context.beginPath();
  for (const { x0, y0, x1, y1 } of lines) {
    context.moveTo(x0, y0);
    context.lineTo(x1, y1);
  }
  context.stroke();
}

function pathLines({ from, to, middles, x }) {
  const stays = path.slice(Math.max(0, firstAfter(path, from) - 1), firstAfter(path, to) + 2);
  const line = (start, first, end, second) => ({ x0: x(start), y0: middles.get(first), x1: x(end), y1: middles.get(second) });
  const isShown = it => it.y0 !== undefined && it.y1 !== undefined;
  return {
    stays: stays.map(it => line(it.start, it.rank, it.end, it.rank)).filter(isShown),
    hops: stays.slice(1).map((it, index) => line(stays[index].end, stays[index].rank, it.start, it.rank)).filter(isShown),
  };
}

// Returns the layout, with the lines of the messages that were drawn, and notes on what was summarised.
function draw(view) {
  const layout = layOut(view), { from, to, middles, x } = layout, notes = [];
  const height = TOP + layout.rows.length * layout.rowHeight + 8, context = canvas.getContext("2d");
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: "11px sans-serif", textBaseline: "middle" });
  drawStates(context, layout);
  drawFrame(context, layout);
  context.beginPath();
  context.rect(LEFT, TOP, layout.width, height);
  context.clip();
  if (layout.isRoomy) drawRegionsAndNames(context, layout);

  if (layout.perRow > 1) notes.push(`Each row blends up to ${layout.perRow} ranks; choose fewer to see them singly.`);
  if (data.resolution > 0) notes.push(`Steps shorter than ${showTime(data.resolution)} are summarised; a report of a short window has every step.`);
  if (data.shortestRegion > 0) notes.push(`Regions shorter than ${showTime(data.shortestRegion)} are left out.`);

  let lines = [];
  if (view.showsMessages) {
    const inView = messages.filter(it => it.end >= from && it.start <= to && middles.has(it.from) && middles.has(it.to));
    if (messages.length < data.allMessages) notes.push(`The page holds ${messages.length} of ${data.allMessages} messages.`);
    if (inView.length > MOST_LINES) {
      notes.push(`${inView.length} messages in view are too many to draw; zoom in or choose ranks.`);
    } else {
      lines = inView.map(it => ({ x0: x(it.start), y0: middles.get(it.from), x1: x(it.end), y1: middles.get(it.to), message: it }));
      stroke(context, `rgb(20 40 110 / ${lines.length > MOST_LINES / 5 ? 0.25 : 0.55})`, 1, lines);
    }
  }
  if (view.showsPath) {
    const { stays, hops } = pathLines(layout);
    stroke(context, "#000", 2, stays);
    if (hops.length <= MOST_LINES) stroke(context, hops.length > MOST_LINES / 10 ? "#0005" : "#000", 1, hops);
    else notes.push("The critical path changes ranks too often to draw its messages; zoom in.");
    if (data.isPathThinned) notes.push("Only the longer stretches of the critical path are marked.");
  }
  return { ...layout, lines, notes };
}
