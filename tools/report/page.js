// SPDX-License-Identifier: MIT
// The report. data.c says what the data holds; a position is a count of events that have happened.

const PALETTE = ["#4c7fe0", "#f29d38", "#2fb28c", "#a56de2", "#e8698a", "#39b3d7", "#b5b83a", "#a8785a"];
const MOST_ROWS = 300;

const data = JSON.parse($("data").textContent);
$("data").remove();
const { spans, timeline } = data;
const samples = timeline.live.length;
const view = { xs: null, ys: null, picked: null, byClock: data.clock === "steps" || !!data.cache };

// The sites that hold most at the peak have the colours, and then those that cover most of the map.
const coloured = (() => {
	const areas = data.site_names.map(() => 0);
	spans.site.forEach((site, i) => areas[site] += spans.bytes[i] * (spans.to[i] - spans.from[i]));
	const byArea = [...data.site_names.keys()].sort((a, b) => areas[b] - areas[a]);
	const atPeak = data.sites.slice(0, PALETTE.length).map(site => data.site_names.indexOf(site.name));
	return [...new Set([...atPeak, ...byArea])].slice(0, Math.min(PALETTE.length, data.site_names.length));
})();
const colourOfName = name => PALETTE[coloured.findIndex(site => data.site_names[site] === name)] ?? theme("other");

// Clocks of different threads may disagree, and an axis cannot run backwards.
const times = [];
timeline.time.forEach((time, i) => times.push(i ? Math.max(time, times[i - 1]) : time));
const lastTime = times[samples - 1] + (data.clock === "ns" ? Math.max((times[samples - 1] - times[0]) / 200, 1) : 1);
const sampleOf = position => position > data.events ? samples : Math.floor(position / timeline.stride);
const xOfSample = sample => view.byClock ? times[sample] ?? lastTime : Math.min(sample * timeline.stride, data.events + 1);
const xOf = position => view.byClock ? xOfSample(sampleOf(position)) : position;
const sampleAt = x => Math.max(bisect(samples, sample => xOfSample(sample) > x) - 1, 0);
const moment = x => !view.byClock ? "event " + whole(Math.floor(x))
	: data.clock === "ns" ? duration(x, precise) : "step " + whole(Math.floor(x));
const across = () => ({ range: view.xs ?? [xOf(0), xOf(data.events + 1)], label: moment });
const bytesAxis = range => ({ range, label: bytes => size(bytes, precise), binary: true });
const exact = bytes => `${size(bytes)} (${whole(bytes)} bytes)`;

// For each of the sites, its live bytes at each sample.
function layersOf(sites) {
	const layers = sites.map(() => new Float64Array(samples + 1));
	const firstSample = position => Math.min(Math.ceil(position / timeline.stride), samples);
	spans.site.forEach((site, i) => {
		const layer = layers[sites.indexOf(site)];
		if (layer) {
			layer[firstSample(spans.from[i])] += spans.bytes[i];
			layer[firstSample(spans.to[i])] -= spans.bytes[i];
		}
	});
	for (const layer of layers)
		for (let sample = 1; sample < samples; sample++)
			layer[sample] += layer[sample - 1];
	return sites.map((site, i) => ({ site, bytes: layers[i],
		colour: PALETTE[Math.max(coloured.indexOf(site), 0)] }));
}
let layers = layersOf(coloured);

// The sample with the most live bytes in a column of pixels.
function highestIn(plot, column) {
	let best = sampleAt(plot.xAt(column));
	for (let sample = best, last = sampleAt(plot.xAt(column + 1)); sample <= last; sample++)
		if (timeline.live[sample] > timeline.live[best])
			best = sample;
	return best;
}

function markMoments(plot, labelled) {
	plot.mark(xOf(data.peak_event), labelled ? "peak " + size(data.peak_bytes) : "peak", theme("ink"));
	for (const shortage of data.out_of_memory)
		plot.mark(xOf(shortage.event), labelled ? "" : "out of memory", theme("alarm"));
}

function drawTimeline() {
	const plot = timelinePlot, top = Math.max(data.allocated_bytes, data.peak_bytes, 1) * 1.1;
	const pen = plot.begin(across(), bytesAxis([0, top]));
	const rest = data.site_names.length ? theme("other") : PALETTE[0];
	for (let column = 0; column < plot.width; column++) {
		const sample = highestIn(plot, column), live = timeline.live[sample];
		const fill = (colour, from, to) => {
			pen.fillStyle = colour;
			pen.fillRect(column, plot.y(to), 1.5, plot.y(from) - plot.y(to));
		};
		let base = 0;
		fill(rest, 0, live);
		for (const layer of layers)
			fill(layer.colour, base, base = Math.min(base + layer.bytes[sample], live));
	}
	const levels = timeline.reserved.length ? timeline.reserved : [[0, data.allocated_bytes]];
	plot.line(levels.flatMap(([position, bytes], i) =>
		[[xOf(position), bytes], [xOf(levels[i + 1]?.[0] ?? data.events + 1), bytes]]), theme("soft"), [4, 3]);
	plot.label(data.taken_word, plot.width, plot.y(levels.at(-1)[1]) - 8, theme("soft"));
	markMoments(plot, true);
}

function explainTimeline(x) {
	const sample = highestIn(timelinePlot, timelinePlot.x(x));
	return [`${moment(x)}: ${exact(timeline.live[sample])}`, ...layers.filter(layer => layer.bytes[sample] > 0)
		.map(layer => `${size(layer.bytes[sample])}  ${data.site_names[layer.site]}`)].join("\n");
}

// Spans are painted into pixels by hand, which is many times faster than a rectangle each.
let spanAtPixel;
function drawMap() {
	const plot = mapPlot, pen = plot.begin(across(), bytesAxis(view.ys ?? [0, data.height || 1]));
	const ratio = devicePixelRatio, width = Math.ceil(plot.width * ratio), height = Math.ceil(plot.height * ratio);
	const image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
	const pixelOf = (colour, alpha) => new Uint32Array(Uint8Array.of(
		...[1, 3, 5].map(at => parseInt(colour.slice(at, at + 2), 16)), alpha).buffer)[0];
	const shades = [...PALETTE, theme("other")].map(colour => [255, 215, 130].map(alpha => pixelOf(colour, alpha)));
	const shadeOf = i => !data.site_names.length ? shades[i % PALETTE.length]
		: view.picked === null ? shades.at(coloured.indexOf(spans.site[i]))
		: shades.at(spans.site[i] === view.picked ? Math.max(coloured.indexOf(view.picked), 0) : -1);
	spanAtPixel = { width, spans: new Int32Array(width * height).fill(-1) };
	spans.from.forEach((from, i) => {
		const [x0, x1] = [plot.x(xOf(from)) * ratio, plot.x(xOf(spans.to[i])) * ratio];
		const [y0, y1] = [plot.y(spans.at[i] + spans.bytes[i]) * ratio, plot.y(spans.at[i]) * ratio];
		if (x1 < 0 || x0 >= width || y1 <= 0 || y0 >= height)
			return;
		const left = Math.max(Math.floor(x0), 0), right = Math.min(Math.max(Math.floor(x1), left + 1), width);
		const top = Math.max(Math.floor(y0), 0), bottom = Math.min(Math.max(Math.floor(y1), top + 1), height);
		const shade = shadeOf(i), edged = bottom - top > 3 && right - left > 3;
		for (let row = top; row < bottom; row++) {
			pixels.fill(shade[edged && row === top ? 2 : i & 1], row * width + left, row * width + right);
			spanAtPixel.spans.fill(i, row * width + left, row * width + right);
			if (edged)
				pixels[row * width + left] = shade[2];
		}
	});
	pen.putImageData(image, Plot.left * ratio, Plot.top * ratio);
	markMoments(plot, false);
}

function explainMap(x, y) {
	const [column, row] = [mapPlot.x(x), mapPlot.y(y)].map(at => Math.floor(at * devicePixelRatio));
	const i = spanAtPixel.spans[row * spanAtPixel.width + Math.min(column, spanAtPixel.width - 1)] ?? -1;
	if (i < 0)
		return "";
	return [spans.name[i], data.site_names[spans.site[i]], exact(spans.bytes[i]),
		`from ${spans.from[i] ? moment(xOf(spans.from[i])) : "the start"} ` +
		`to ${spans.to[i] > data.events ? "the end" : moment(xOf(spans.to[i]))}`].filter(Boolean).join("\n");
}

function zoom(xs, ys) {
	if (xs && xs[1] - xs[0] < 1)
		return;
	view.xs = xs ?? null;
	view.ys = xs ? ys ?? view.ys : null;
	draw();
}
const timelinePlot = new Plot("timeline", explainTimeline, zoom, false);
const mapPlot = new Plot("map", explainMap, zoom, true);

// A row is a list of cells; `dress` may add to the row's element.
function fillTable(table, headings, rows, dress = () => {}) {
	table.replaceChildren();
	const head = add(table, "tr");
	headings.forEach(heading => add(head, "th", heading));
	rows.forEach((cells, i) => {
		const row = add(table, "tr");
		cells.forEach(cell => add(row, "td", cell));
		row.firstChild.title = cells[0];
		dress(row, i);
	});
}

// Items with a name and bytes. A last row holds the rest, so that the rows sum to `total`.
function fillShares(table, items, { count, total, of }, dress = () => {}) {
	const shown = items.slice(0, MOST_ROWS), cells = (name, bytes) => [name, size(bytes), whole(bytes), percent(bytes / of)];
	const rows = shown.map(item => cells(item.name + (item.buffers > 1 ? `  ×${whole(item.buffers)}` : ""), item.bytes));
	if (count > shown.length)
		rows.push(cells(`(${whole(count - shown.length)} more)`, shown.reduce((left, item) => left - item.bytes, total)));
	fillTable(table, ["name", "size", "bytes", "share"], rows, (row, i) => {
		if (!shown[i])
			return;
		if (data.site_names.length)
			row.firstChild.insertBefore(document.createElement("i"), row.firstChild.firstChild)
				.style.background = colourOfName(shown[i].site ?? shown[i].name);
		dress(row, shown[i]);
	});
}

function listBuffers() {
	const wanted = $("filter").value.toLowerCase(), site = data.site_names[view.picked];
	const found = data.buffers.filter(buffer => buffer.name.toLowerCase().includes(wanted) &&
		(site === undefined || (buffer.site ?? buffer.name) === site));
	const all = found.length === data.buffers.length;
	fillShares($("buffers"), found, { count: all ? data.buffer_count : found.length, of: data.peak_bytes,
		total: all ? data.peak_bytes : found.reduce((sum, buffer) => sum + buffer.bytes, 0) });
}

function pick(row, site) {
	const picked = !row.classList.contains("picked");
	document.querySelector(".picked")?.classList.remove("picked");
	row.classList.toggle("picked", picked);
	view.picked = picked ? data.site_names.indexOf(site.name) : null;
	layers = layersOf(picked ? [view.picked] : coloured);
	Object.assign($("stack"), { textContent: site.stack ?? "", hidden: !picked || !site.stack });
	listBuffers();
	draw();
}

function showSites() {
	$("site-panel").hidden = !data.sites.length;
	$("site-title").textContent = "The peak by " + data.site_word;
	fillShares($("sites"), data.sites, { count: data.sites.length, total: data.peak_bytes, of: data.peak_bytes },
		(row, site) => Object.assign(row, { className: "pick", tabIndex: 0, onclick: () => pick(row, site),
			onkeydown: event => event.key === "Enter" && pick(row, site) }));
}

function showShortages() {
	$("shortage").hidden = !data.out_of_memory.length;
	for (const shortage of data.out_of_memory) {
		const details = add($("shortages"), "details"), live = shortage.live_bytes;
		details.open = shortage === data.out_of_memory.at(-1);
		add(details, "summary", `${shortage.site} asked for ${exact(shortage.requested_bytes)} with ${size(live)} ` +
			`live, ${size(shortage.reserved_bytes)} reserved and ${size(shortage.device_free_bytes)} free on the device`);
		fillShares(add(details, "table"), shortage.sites.slice(0, 10), { count: shortage.sites.length, total: live, of: live });
	}
}

function showFigures() {
	const figure = (label, value, detail) => {
		const card = add($("figures"), "div");
		add(card, "small", label);
		add(card, "b", value);
		add(card, "small", detail);
	};
	const bytes = (label, value) => figure(label, size(value), whole(value) + " bytes");
	document.title = data.file + " – vramp report";
	$("file").textContent = data.file;
	$("format").textContent = data.title;
	$("partial").hidden = !data.partial;
	bytes("peak", data.peak_bytes);
	bytes(data.taken_word, data.allocated_bytes);
	bytes("fragmentation", data.fragmentation_bytes);
	if (data.packed_bytes !== null)
		figure("if packed by the planner", size(data.packed_bytes),
			"wins back " + (data.reclaimable_bytes ? size(data.reclaimable_bytes) : "nothing"));
	if (data.cache) {
		const { hits, misses, stalled_ns, stall_count } = data.cache;
		figure("hit rate", percent(hits / (hits + misses || 1)), `${whole(hits)} hits, ${whole(misses)} misses`);
		figure("stalled", duration(stalled_ns), `in ${whole(stall_count)} waits`);
	}
	data.notes.forEach(note => add($("notes"), "li", note));
	$("map-hint").textContent = (spans.from.length < data.span_count ? `The ${whole(spans.from.length)} largest of ` : "") +
		`${whole(data.span_count)} buffers. ` + (data.holes_closed ? "Addresses that were never used are left out." : "");
}

// Returns the function that draws its plots.
function showCache(cache) {
	const first = cache.first_ns, slice = cache.slice_ns, shares = cache.stalled_by_slice.map(ns => 100 * ns / slice);
	const budgets = cache.curve.budgets, policies = Object.entries(cache.curve.misses);
	const missed = misses => 100 * misses / cache.curve.requests;
	const stalls = new Plot("stall-plot", x =>
		`${duration(x)}: stalled ${short(shares[Math.floor((x - first) / slice)] ?? 0)}% of the time`);
	const curve = new Plot("curve", x => {
		const i = Math.min(bisect(budgets.length, i => budgets[i] + budgets[0] / 2 > x), budgets.length - 1);
		return i < 0 ? "" : [size(budgets[i]), ...policies.map(([name, misses]) =>
			`${name}: ${short(missed(misses[i]))}% miss`)].join("\n");
	});
	const percentAxis = top => ({ range: [0, top], label: value => value + "%" });
	$("cache").hidden = false;
	$("stall-hint").textContent = "The share of the time that callers waited; several threads can pass 100%.";
	$("curve-hint").textContent = `${whole(cache.curve.requests)} requests, replayed in other budgets.`;
	fillTable($("stall-reasons"), ["waiting for", "waits", "time"],
		cache.stalls_by_reason.map(stall => [stall.reason, whole(stall.count), duration(stall.ns)]));
	fillTable($("stalls"), ["longest stalls", "for", "at", "time"], cache.longest_stalls.map(stall =>
		[[stall.owner, stall.page].filter(Boolean).join(": "), stall.reason, duration(stall.at_ns), duration(stall.ns)]));
	fillTable($("reloaded"), ["page", "size", "reloads", "moved again"], cache.reloaded.map(page =>
		[page.name, size(page.bytes), whole(page.reloads), size(page.bytes * page.reloads)]));
	return () => {
		const pen = stalls.begin({ range: view.byClock ? across().range : [first, first + slice * shares.length],
			label: ns => duration(ns, precise) }, percentAxis(Math.max(100, ...shares)));
		pen.fillStyle = PALETTE[4];
		shares.forEach((share, i) => pen.fillRect(stalls.x(first + i * slice), stalls.y(share),
			stalls.x(slice) - stalls.x(0) + 0.5, stalls.y(0) - stalls.y(share)));
		curve.begin(bytesAxis([0, Math.max(budgets.at(-1) ?? 1, data.allocated_bytes) * 1.02]), percentAxis(104));
		policies.forEach(([name, misses], i) => {
			curve.line(budgets.map((budget, at) => [budget, missed(misses[at])]), PALETTE[i]);
			curve.label("— " + name, 80 * i + 40, curve.height - 12, PALETTE[i]);
		});
		curve.mark(data.allocated_bytes, "this run's budget", theme("ink"));
	};
}

const drawCache = data.cache ? showCache(data.cache) : () => {};
function draw() {
	drawTimeline();
	drawMap();
	drawCache();
}

$("clock-choice").hidden = data.clock !== "ns" || times[samples - 1] === times[0];
$("by-clock").checked = view.byClock;
$("by-clock").onchange = event => {
	view.byClock = event.target.checked;
	zoom();
};
$("reset").onclick = () => zoom();
$("to-peak").onclick = () => {
	const [low, high] = across().range, peak = xOf(data.peak_event), reach = Math.max((high - low) / 16, 2);
	zoom([Math.max(peak - reach, xOf(0)), Math.min(peak + reach, xOf(data.events + 1))]);
};
$("filter").oninput = listBuffers;
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = draw;

showFigures();
showShortages();
showSites();
listBuffers();
draw();
// How long the page took to open, for whoever measures that.
document.body.dataset.drawnMs = Math.round(performance.now());
