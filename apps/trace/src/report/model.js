// The trace as data.rs wrote it, and figures as text.

const data = JSON.parse(document.getElementById("data").textContent);

// The same in every trace, and apart for most kinds of colour blindness.
const STATES = [
  { name: "work", rgb: [142, 190, 226] },
  { name: "in a call", rgb: [120, 120, 132] },
  { name: "waiting for a rank", rgb: [213, 70, 50] },
  { name: "transfer", rgb: [244, 196, 74] },
];
const WORK = 0, MERGED = 4;

// Turns a flat array into objects, `width` numbers at a time.
function records(numbers, width, make) {
  return Array.from({ length: numbers.length / width }, (_, index) => make(numbers, index * width));
}

const PURE = STATES.map((_, state) => STATES.map((_, other) => Number(other === state)));

function sharesOf(digits) {
  const percents = STATES.map((_, state) => Math.floor(digits / 101 ** state) % 101);
  const sum = percents.reduce((a, b) => a + b);
  return percents.map(percent => percent / sum);
}

for (const rank of data.ranks) {
  let end = rank.start;
  rank.pieces = records(rank.pieces, 5, (n, i) => {
    const start = end, state = n[i + 1];
    end += n[i];
    const shares = state === MERGED ? sharesOf(n[i + 3]) : PURE[state];
    return { start, end, state, shares, label: n[i + 2], peer: n[i + 3], bytes: n[i + 4] };
  });
  rank.regions = records(rank.regions, 3, (n, i) => ({ start: n[i], end: n[i] + n[i + 1], label: n[i + 2] }));
}
// The ranks of a site stay together.
data.ranks.sort((a, b) => a.site - b.site || a.rank - b.rank);

const messages = records(data.messages, 6, (n, i) =>
  ({ from: n[i], to: n[i + 1], start: n[i + 2], end: n[i + 2] + n[i + 3], bytes: n[i + 4], label: n[i + 5] }));
const path = records(data.path, 3, (n, i) => ({ rank: n[i], start: n[i + 1], end: n[i + 1] + n[i + 2] }));

// Of intervals in order, the index of the first that ends after `time`.
function firstAfter(intervals, time) {
  let low = 0, high = intervals.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (intervals[middle].end > time) high = middle; else low = middle + 1;
  }
  return low;
}

function intervalAt(intervals, time) {
  const found = intervals[firstAfter(intervals, time)];
  return found && found.start <= time ? found : undefined;
}

function intervalsWithin(intervals, from, to) {
  return intervals.slice(firstAfter(intervals, from), firstAfter(intervals, to) + 1).filter(it => it.start < to);
}

// With enough decimals to tell it from a time that is `step` away.
function showTime(nanoseconds, step = nanoseconds / 100) {
  if (nanoseconds === 0) return "0";
  const [unit, name] = [[1e9, "s"], [1e6, "ms"], [1e3, "us"]].find(([unit]) => nanoseconds >= unit) ?? [1, "ns"];
  return `${(nanoseconds / unit).toFixed(Math.max(0, Math.ceil(Math.log10(unit / Math.max(step, 1)))))} ${name}`;
}

function showSize(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB`;
}

// Such as 0-3,8.
function showRanks(ranks) {
  const ranges = [];
  for (const rank of ranks.toSorted((a, b) => a - b)) {
    if (ranges.at(-1)?.last === rank - 1) ranges.at(-1).last = rank; else ranges.push({ first: rank, last: rank });
  }
  return ranges.map(({ first, last }) => first === last ? first : `${first}-${last}`).join(",");
}

function showCall(label) {
  const [name, location] = data.labels[label];
  if (location.startsWith("in ")) return `${name} ${location}`;
  return location ? `${name} at ${location}` : name;
}

// It follows from the name alone, so a region has one colour in every trace.
const regionColours = data.labels.map(([name]) =>
  `hsl(${[...name].reduce((hue, c) => (hue * 31 + c.codePointAt(0)) % 360, 0)} 45% 42%)`);
