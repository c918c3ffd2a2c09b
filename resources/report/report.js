// Draws the report that profiler/report/report_html.cpp describes. Names come from users' files, so
// they only ever become text nodes and titles.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const TYPE_COLOURS = ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d9cd3c", "#7a6fd0"];
const OTHER_COLOUR = "#aab2bb";
const SEEN_FROM_BASELINE = { slower: "faster", faster: "slower", removed: "added" };
const FIRST_ROWS = 25;
const GROUPINGS = { node: "By node", type: "By type", module: "By module", repeat: "By repeated layer" };

function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  for (const child of children.flat()) if (child !== null) node.append(child);
  return node;
}

function label(text, whole = text) {
  const node = element("div", "label", element("bdi", "", text));
  node.title = whole;
  return node;
}

function notes(lines) {
  return lines.length ? element("ul", "", lines.map((line) => element("li", "", line))) : null;
}

// A box from `from` to `to`, as shares of its plot's width.
function box(classes, from, to) {
  const node = element("div", classes);
  const [left, right] = [from, to ?? from].map((x) => Math.min(Math.max(x, 0), 1));
  node.style.left = `${100 * left}%`;
  if (to !== undefined) node.style.width = `${100 * (right - left)}%`;
  return node;
}

// The 95% interval on a logarithmic axis from 1 / most to most, over the band of the tolerance.
function intervalPlot(change, most) {
  const plot = element("div", "plot interval");
  if (change.ratio === null) return plot;
  const at = (ratio) => 0.5 + Math.log(ratio) / Math.log(most) / 2;
  plot.append(box("band", at(1 / (1 + report.tolerance)), at(1 + report.tolerance)));
  if (change.interval) plot.append(box("span", ...change.interval.map(at)));
  plot.append(box("dot", at(change.ratio)));
  plot.title = `${change.ratio.toFixed(3)}× the time`;
  return plot;
}

function axisLimit(changes) {
  const factors = changes.map(({ ratio }) => Math.max(ratio ?? 1, 1 / (ratio ?? 1)));
  return Math.min(factors.reduce((a, b) => Math.max(a, b), 1 + 3 * report.tolerance) ** 1.3, 8);
}

function tableRow(tag, cells, alignment) {
  return element("tr", "", [...alignment].map((kind, i) => element(tag, kind, cells[i] ?? "")));
}

function plainTable({ rows: [header, ...rows], alignment, tones }) {
  const head = element("thead", "", tableRow("th", header, alignment));
  const lines = rows.map((cells, i) => {
    const line = tableRow("td", cells, alignment);
    line.className = tones[i] ?? "";
    line.cells[header.lastIndexOf("Verdict")]?.classList.add("judged");
    return line;
  });
  return element("div", "scroll", element("table", "", head, element("tbody", "", lines)));
}

// The blocks that the text report has too.
function blocksView(blocks, classes) {
  const views = blocks.map(({ table, command, heading, notes: lines }) => {
    if (table) return plainTable(table);
    if (command) return element("pre", "", command);
    return heading ? element("h3", "", heading) : notes(lines);
  });
  return element("div", classes, views);
}

// Its content is made when it is first opened, unless the report is verbose.
function folded(title, content) {
  const root = element("details", "", element("summary", "", title));
  const fill = () => root.children.length === 1 && root.append(...content());
  root.addEventListener("toggle", fill);
  root.open = report.verbose;
  if (root.open) fill();
  return root;
}

// Which of a comparison's rows is chosen, in all of its plots and its table.
class Choice {
  row = null;

  constructor(root) {
    this.root = root;
    root.addEventListener("click", (event) => {
      const row = event.target.closest("[data-row]")?.dataset.row;
      if (row === undefined) return;
      this.row = row === this.row ? null : row;
      this.show();
    });
  }

  show() {
    this.root.classList.toggle("has-choice", this.row !== null);
    for (const node of this.root.querySelectorAll("[data-row]")) {
      node.classList.toggle("chosen", node.dataset.row === this.row);
    }
  }
}

function waterfall({ waterfall: steps, rows }) {
  let level = 0;
  const spans = steps.map(({ ms }, i) => (i === steps.length - 1 ? [0, ms] : [level, (level += ms)]));
  const levels = spans.map(([, to]) => to);
  const [low, high] = [Math.min(...levels), Math.max(...levels)];
  // A small change would vanish beside the totals, so the axis need not start at zero.
  const start = low > 0 ? Math.max(0, low - (high - low || low) / 3) : low;
  const at = (ms) => (ms - start) / (high - start || 1);
  const lines = steps.map(({ name, ms, words, row }, i) => {
    const total = i === 0 || i === steps.length - 1;
    const bar = box("bar", ...spans[i].map(at).sort((a, b) => a - b));
    const title = label(rows[row]?.short || name, name);
    const line = element("div", "step", title, element("div", "plot", bar), element("div", "r", words));
    line.classList.add(total ? "total" : ms > 0 ? "more" : "less");
    if (row !== null) line.dataset.row = row;
    const judged = row !== null && !["same", "undecided"].includes(rows[row].tone);
    line.classList.toggle("unsure", !total && !judged);
    return line;
  });
  const cut = start > 0 ? " The axis does not start at zero." : "";
  const caption = element("p", "faint", `A pale bar is not a proven change.${cut}`);
  return element("div", "waterfall", element("h3", "", "Where the time went"), lines, caption);
}

// Times sort by their values, and a verdict by its ratio.
function sortKey({ rows, table }, column) {
  const [header] = table.rows;
  const times = [...table.alignment].slice(0, column).filter((kind) => kind === "r").length;
  const cell = (i) => table.rows[i + 1][column];
  if (table.alignment[column] !== "r") {
    return header[column] === "Verdict" ? (i) => rows[i].ratio ?? 1 : cell;
  }
  if (times < 2 && header[column] !== "Share") return (i) => rows[i].ms[times];
  if (header[column] === "Change") return (i) => rows[i].ms[1] - rows[i].ms[0];
  return (i) => parseFloat(cell(i)) || 0;
}

function operatorTable(section, choice) {
  const { rows, table } = section;
  const most = axisLimit(rows.slice(0, FIRST_ROWS));
  const head = tableRow("th", [], table.alignment);
  const verdictColumn = section.total ? table.rows[0].lastIndexOf("Verdict") : -1;
  const body = element("tbody");
  const filter = element("input");
  const reveal = element("button", "reveal");
  const order = rows.map((_, i) => i);
  let limit = FIRST_ROWS;

  function draw() {
    const wanted = filter.value.toLowerCase();
    const found = order.filter((i) => `${rows[i].name} ${rows[i].type}`.toLowerCase().includes(wanted));
    body.replaceChildren();
    for (const i of found.slice(0, limit)) {
      const cells = table.rows[i + 1].map((text, column) =>
        (table.alignment[column] === "n" ? label(column === 0 ? rows[i].short : text, text) : text));
      const line = tableRow("td", cells, table.alignment);
      line.className = rows[i].tone;
      line.dataset.row = i;
      line.cells[verdictColumn]?.classList.add("judged");
      line.cells[verdictColumn]?.before(element("td", "", intervalPlot(rows[i], most)));
      body.append(line);
    }
    reveal.hidden = found.length <= limit;
    reveal.textContent = `Show all ${found.length}`;
    choice.show();
  }

  [...head.cells].forEach((cell, column) => {
    const button = element("button", "", table.rows[0][column]);
    cell.replaceChildren(button);
    button.addEventListener("click", () => {
      const key = sortKey(section, column);
      const textual = typeof key(0) === "string";
      const rising = cell.ariaSort ? cell.ariaSort === "descending" : textual;
      const compare = (a, b) => (textual ? a.localeCompare(b, "en", { numeric: true }) : a - b);
      order.sort((a, b) => compare(key(a), key(b)) * (rising ? 1 : -1));
      for (const other of head.cells) other.ariaSort = null;
      cell.ariaSort = rising ? "ascending" : "descending";
      draw();
    });
  });
  head.cells[verdictColumn]?.before(element("th", "", "95% interval"));
  Object.assign(filter, { type: "search", placeholder: "Filter by name or type", oninput: draw });
  filter.ariaLabel = filter.placeholder;
  reveal.addEventListener("click", () => {
    limit = Infinity;
    draw();
  });
  draw();
  const grid = element("table", "operators", element("thead", "", head), body);
  return element("div", "", element("h3", "", "Operators"), filter, element("div", "scroll", grid), reveal);
}

function ruler(us) {
  const power = 10 ** Math.floor(Math.log10(us / 8));
  const step = power * [1, 2, 5, 10].find((factor) => us / (power * factor) <= 8);
  const [unit, name] = us >= 2000 ? [1000, "ms"] : [1, "µs"];
  const plot = element("div", "plot faint");
  for (let i = 0; i * step < us * 0.94; ++i) {
    const tick = box("tick", (i * step) / us);
    tick.textContent = `${parseFloat(((i * step) / unit).toPrecision(6))} ${name}`;
    plot.append(tick);
  }
  return element("div", "track ruler", element("div"), plot);
}

// An operator has the colour of the type that it has in its own build.
function timelines({ rows, sides, table }, builds) {
  const us = Math.max(...sides.map((side) => builds[side].run?.us ?? 0));
  if (!(us > 0) || !rows.length) return null;
  const byType = new Map();
  for (const { run, types: own } of sides.map((side) => builds[side])) {
    for (const [, length, op] of run?.tracks.flatMap(({ slices }) => slices) ?? []) {
      byType.set(own[op], (byType.get(own[op]) ?? 0) + length);
    }
  }
  const types = [...byType.keys()].sort((a, b) => byType.get(b) - byType.get(a));
  const colourOf = (type) => TYPE_COLOURS[types.indexOf(type)] ?? OTHER_COLOUR;
  const root = element("div", "timelines", element("h3", "", "One profiled run of each"), ruler(us));

  sides.forEach((side, position) => {
    const { label: name, types: own, run } = builds[side];
    if (!run) return;
    const rowOf = new Map(rows.flatMap((row, i) => row.ops[position].map((op) => [op, i])));
    const more = run.hidden ? ` (and ${run.hidden} quieter tracks)` : "";
    root.append(element("div", "run", name, element("span", "faint", more)));
    for (const { title, slices } of run.tracks) {
      const plot = element("div", "plot");
      for (const [start, length, op] of slices.filter((slice) => rowOf.has(slice[2]))) {
        const row = rowOf.get(op);
        const slice = box(`slice ${(position === 0 && SEEN_FROM_BASELINE[rows[row].tone]) || rows[row].tone}`, start / us, (start + length) / us);
        slice.classList.toggle("wide", length / us > 0.004);
        slice.style.backgroundColor = colourOf(own[op]);
        slice.dataset.row = row;
        slice.title = table.rows[row + 1].filter(Boolean).join("\n");
        plot.append(slice);
      }
      root.append(element("div", "track", label(title), plot));
    }
  });
  const keys = types.slice(0, TYPE_COLOURS.length + 1).map((type, i) => {
    const swatch = element("i");
    swatch.style.backgroundColor = colourOf(type);
    return element("span", "", swatch, i < TYPE_COLOURS.length ? type : "other types");
  });
  const stripes = sides.length > 1 ? element("span", "", "A stripe is orange where that build is the slower.") : null;
  root.append(element("p", "legend faint", keys, stripes));
  return root;
}

// Each token's time against its position, from zero up.
function tokenPlot(sides) {
  const points = sides.flatMap((side) => side.points);
  const [first, last] = [Math.min, Math.max].map((end) => end(...points.map(([position]) => position)));
  const slowest = points.reduce((a, b) => (a[1] < b[1] ? b : a));
  const plot = element("div", "plot", element("div", "faint", `Up to ${slowest[2]}`));
  const keys = sides.map(({ label: name, points: own }, side) => {
    for (const [position, ms, words] of own) {
      const dot = box("token", 0.01 + (0.98 * (position - first)) / (last - first || 1));
      Object.assign(dot.style, { bottom: `${(85 * ms) / slowest[1]}%`, backgroundColor: TYPE_COLOURS[side] });
      dot.title = `${name}\nPosition ${position}: ${words}`;
      plot.append(dot);
    }
    const swatch = element("i");
    swatch.style.backgroundColor = TYPE_COLOURS[side];
    return element("span", "", swatch, name);
  });
  const axis = element("div", "ends faint", element("span", "", `Position ${first}`), element("span", "", `${last}`));
  return element("div", "tokens", element("h3", "", "Each token after the first"), plot, axis, element("p", "legend faint", keys));
}

// Its rows are its own, and so no part of the section's choice.
function phaseWaterfall(phase) {
  const root = waterfall(phase);
  root.firstChild.textContent = `Where the time of the ${phase.name} phase went`;
  for (const line of root.querySelectorAll("[data-row]")) delete line.dataset.row;
  return root;
}

// `closing` comes right after the rows that hold most of the change.
function sectionView(section, builds, closing) {
  const tone = section.total?.verdict ?? "";
  const verdict = element("div", `verdict ${tone}`, element("h2", "", section.sentence), notes(section.caveats));
  const root = element("section", "", verdict);
  const choice = new Choice(root);
  if (section.phases) {
    root.append(element("h3", "", "Phases"), plainTable(section.phases));
  }
  if (section.tokens.length) root.append(tokenPlot(section.tokens));
  root.append(...section.phaseWaterfalls.filter((phase) => phase.waterfall).map(phaseWaterfall));
  const [steps, body] = [element("div"), element("div")];
  if (section.groupings.node.rows.length) {
    const grouping = element("select", "", Object.entries(GROUPINGS).map(([by, words]) => new Option(words, by)));
    const draw = () => {
      const pooled = { ...section, ...section.groupings[grouping.value] };
      choice.row = null;
      steps.replaceChildren(pooled.waterfall ? waterfall(pooled) : "");
      body.replaceChildren(timelines(pooled, builds) ?? "", operatorTable(pooled, choice));
    };
    Object.assign(grouping, { value: section.by, onchange: draw, ariaLabel: "How operators are pooled" });
    draw();
    root.append(grouping);
  }
  root.append(steps, closing, body);
  if (section.notes.length) root.append(folded("Tail latency, cold start and outputs", () => [notes(section.notes)]));
  return root;
}

// Each mix's error against its time. The original has no recipe and no error, and is a line.
function frontierPlot({ measure, limit, points }) {
  const mixes = points.filter(({ recipe }) => recipe.length);
  if (!mixes.length) return "";
  const scale = (values) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (value) => 0.08 + (0.84 * (value - low)) / (high - low || 1);
  };
  const x = scale(points.map(({ ms }) => ms));
  const y = scale([limit, ...mixes.map(({ error }) => error[1])]);
  const height = (value) => `${100 * Math.min(Math.max(y(value), 0), 1)}%`;
  const budget = element("div", "budget faint", `budget: ${limit}`);
  budget.style.bottom = height(limit);
  const plot = element("div", "plot", budget);
  const recipe = element("pre", "recipe", "Click a mix for its recipe.");
  for (const { ms, time, error: [low, value, high], within, chosen, words, recipe: rules } of points) {
    if (!rules.length) {
      plot.append(Object.assign(box("original faint", x(ms)), { textContent: `original: ${time}` }));
      continue;
    }
    const tone = within ? "faster" : "slower";
    const [span, dot] = [box(`reach ${tone}`, x(ms)), box(`mix ${tone}`, x(ms))];
    Object.assign(span.style, { bottom: height(low), top: `calc(100% - ${height(high)})` });
    dot.style.bottom = height(value);
    dot.classList.toggle("picked", chosen);
    dot.title = words;
    dot.addEventListener("click", () => (recipe.textContent = [words, "", ...rules].join("\n")));
    plot.append(span, dot);
  }
  const caption = `Time runs to the right, and the ${measure} upward. Blue is within the budget, and the chosen mix has a ring.`;
  return element("div", "frontier", element("h3", "", "Time against accuracy"), plot, element("p", "faint", caption), recipe);
}

function caseView({ opening, frontier, sections, builds, details }, closing) {
  const lead = sections.find(({ leads }) => leads) ?? sections[0];
  const others = sections.filter((section) => section !== lead);
  return [
    blocksView(opening, "glance"),
    frontier ? frontierPlot(frontier) : "",
    lead ? sectionView(lead, builds, closing) : "",
    ...others.map((section) => folded(section.sentence, () => [sectionView(section, builds, "")])),
    folded("The builds in detail", () => [blocksView(details, "")]),
  ];
}

// Every comparison on one axis, each a link to its case.
function forest(open) {
  const entries = report.cases.flatMap((entry, id) =>
    entry.sections.filter(({ total }) => total).map((section) => ({ entry, id, section })));
  if (entries.length < 2) return "";
  const most = axisLimit(entries.map(({ section }) => section.total));
  const alignment = "nnnll";
  const lines = entries.map(({ entry, id, section }) => {
    const link = element("a", "", entry.title);
    link.href = `#case-${id}`;
    link.addEventListener("click", () => open(id));
    const sides = section.sides.map((side) => entry.builds[side].label);
    const line = tableRow("td", [link, ...sides, intervalPlot(section.total, most), section.words], alignment);
    line.className = section.total.verdict;
    line.lastChild.classList.add("judged");
    return line;
  });
  const head = tableRow("th", ["Model", "Baseline", "Candidate", "95% interval", "Verdict"], alignment);
  return element("div", "scroll", element("table", "forest", head, lines));
}

function studyView({ title, about, tables }) {
  const parts = tables.flatMap(({ title: heading, note, table, conclusion }) => [
    element("h3", "", heading),
    element("p", "faint", note),
    plainTable(table),
    element("p", "", element("b", "", conclusion)),
  ]);
  return element("div", "study", element("h2", "", title), element("p", "", about), parts, element("h3", "", "Cases"));
}

function footer() {
  const machines = report.machines.map((machine) =>
    ["processor", "memory", "system"].map((key) => machine[key]).filter(Boolean).join(", "));
  const measured = [...new Set(machines.filter(Boolean))].join("; and on ");
  const origin = report.origins ? `Recorded with ${report.origins.join(", ")}. ` : "";
  return element("footer", "", `Made by Opscope ${report.version}. `, origin, measured && `Measured on ${measured}.`);
}

function page() {
  const main = document.querySelector("main");
  if (report.cases.length === 1) document.title = `${report.cases[0].title} – Opscope`;
  if (report.gates) {
    const { status, sentence, table } = report.gates;
    const tone = status === "failed" ? "slower" : "same";
    main.append(element("div", `verdict gates ${tone}`, element("h2", "", sentence), plainTable(table)));
  }
  main.append(...report.cautions.map((text) => element("p", "caution", `Warning: ${text}`)));
  const closing = blocksView(report.closing, "closing");
  if (report.cases.length === 1 && !report.study) {
    const [entry] = report.cases;
    main.append(element("h1", "", entry.title), ...caseView(entry, closing));
  } else {
    const cases = report.cases.map((entry, id) =>
      Object.assign(folded(entry.title, () => caseView(entry, "")), { id: `case-${id}` }));
    const overview = report.study ? [studyView(report.study)] : [forest((id) => (cases[id].open = true)), closing];
    main.append(...overview, ...cases);
  }
  main.append(footer());
}

page();
