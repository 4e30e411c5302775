// SPDX-License-Identifier: MIT
// Units, and a canvas with axes, a tooltip and zooming. Nothing here knows the report's data.
"use strict";

const $ = id => document.getElementById(id);
const theme = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name).trim();
const whole = new Intl.NumberFormat("en-US").format;
const short = number => String(Number(number.toPrecision(number < 1000 ? 3 : 4)));
const percent = share => (100 * share).toFixed(1) + "%";

function scaled(value, base, units, format) {
	let unit = 0;
	for (; Math.abs(value) >= base && unit < units.length - 1; unit++)
		value /= base;
	return format(value) + " " + units[unit];
}
const precise = number => String(Number(number.toPrecision(6)));
const size = (bytes, format = short) =>
	scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"], format);
const duration = (ns, format = short) => scaled(ns, 1000, ["ns", "µs", "ms", "s"], format);

// Names come from files, so they only ever enter the page as text.
function add(parent, tag, text = "") {
	const element = parent.appendChild(document.createElement(tag));
	element.textContent = text;
	return element;
}

// The first index below `count` that passes, or `count`.
function bisect(count, passes) {
	let low = 0;
	for (let high = count; low < high;) {
		const middle = (low + high) >> 1;
		if (passes(middle))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

function ticks([low, high], most, binary) {
	const rough = Math.max((high - low) / most, 1), decade = 10 ** Math.floor(Math.log10(rough));
	const step = binary ? 2 ** Math.ceil(Math.log2(rough))
		: decade * [1, 2, 5, 10].find(times => times * decade >= rough);
	const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
	return Array.from({ length: count }, (_, i) => (first + i) * step);
}

class Plot {
	static left = 76;
	static top = 18;

	// explain(x, y) gives a tooltip's text; zoom(xRange, yRange) gets nothing to show all again.
	constructor(id, explain, zoom, zoomsY) {
		this.box = $(id);
		this.canvas = this.box.firstElementChild;
		this.pen = this.canvas.getContext("2d");
		this.canvas.onpointermove = event => this.from ? this.select(event, zoomsY) : this.tip(event, explain);
		this.canvas.onpointerleave = () => $("tip").hidden = true;
		if (!zoom)
			return;
		this.selection = add(this.box, "div");
		Object.assign(this.selection, { className: "selection", hidden: true });
		this.canvas.ondblclick = () => zoom();
		this.canvas.onpointerdown = event => {
			this.from = this.point(event);
			this.canvas.setPointerCapture(event.pointerId);
		};
		this.canvas.onpointerup = this.canvas.onpointercancel = event => {
			const [from, to] = [this.from, this.point(event)];
			const range = (axis, value) => Math.abs(from[axis] - to[axis]) > 6 &&
				[value(from[axis]), value(to[axis])].sort((a, b) => a - b);
			this.from = null;
			this.selection.hidden = true;
			if (from && event.type === "pointerup")
				zoom(range(0, x => this.xAt(x)) || this.xs, zoomsY && range(1, y => this.yAt(y)) || null);
		};
	}

	point(event) {
		const box = this.canvas.getBoundingClientRect(), clamp = (at, most) => Math.min(Math.max(at, 0), most);
		return [clamp(event.clientX - box.left - Plot.left, this.width),
			clamp(event.clientY - box.top - Plot.top, this.height)];
	}

	select(event, zoomsY) {
		const [x, y] = this.point(event), [fromX, fromY] = this.from;
		this.selection.hidden = false;
		Object.assign(this.selection.style, {
			left: Plot.left + Math.min(x, fromX) + "px", width: Math.abs(x - fromX) + "px",
			top: Plot.top + (zoomsY ? Math.min(y, fromY) : 0) + "px",
			height: (zoomsY ? Math.abs(y - fromY) : this.height) + "px",
		});
	}

	tip(event, explain) {
		const [x, y] = this.point(event), tip = $("tip");
		tip.textContent = explain(this.xAt(x), this.yAt(y));
		tip.hidden = !tip.textContent;
		tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)) + "px";
		tip.style.top = Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4) + "px";
	}

	x(value) { return (value - this.xs[0]) / (this.xs[1] - this.xs[0]) * this.width; }
	y(value) { return (this.ys[1] - value) / (this.ys[1] - this.ys[0]) * this.height; }
	xAt(x) { return this.xs[0] + x / this.width * (this.xs[1] - this.xs[0]); }
	yAt(y) { return this.ys[1] - y / this.height * (this.ys[1] - this.ys[0]); }

	// Clears it, and draws axes of { range, label, binary }. The pen is then clipped to the plot.
	begin(across, up) {
		const pen = this.pen, { clientWidth, clientHeight } = this.box;
		Object.assign(this.canvas, { width: clientWidth * devicePixelRatio, height: clientHeight * devicePixelRatio });
		Object.assign(this, { xs: across.range, ys: up.range,
			width: Math.max(clientWidth - Plot.left - 22, 1), height: clientHeight - Plot.top - 24 });
		pen.scale(devicePixelRatio, devicePixelRatio);
		pen.translate(Plot.left, Plot.top);
		Object.assign(pen, { font: "11px Inter, system-ui, sans-serif", textBaseline: "middle", textAlign: "right" });
		for (const tick of ticks(this.ys, this.height / 30, up.binary)) {
			pen.fillStyle = theme("line");
			pen.fillRect(0, Math.round(this.y(tick)), this.width, 1);
			pen.fillStyle = theme("soft");
			pen.fillText(up.label(tick), -8, this.y(tick));
		}
		pen.textAlign = "center";
		for (const tick of ticks(this.xs, this.width / 85, across.binary))
			pen.fillText(across.label(tick), this.x(tick), this.height + 13);
		pen.beginPath();
		pen.rect(-1, -Plot.top, this.width + 2, this.height + Plot.top);
		pen.clip();
		return pen;
	}

	line(points, colour, dashes = []) {
		const pen = this.pen;
		Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5 });
		pen.setLineDash(dashes);
		pen.beginPath();
		for (const [x, y] of points)
			pen.lineTo(this.x(x), this.y(y));
		pen.stroke();
	}

	label(text, x, y, colour) {
		const half = this.pen.measureText(text).width / 2;
		this.pen.fillStyle = colour;
		this.pen.fillText(text, Math.min(Math.max(x, half), this.width - half), y);
	}

	mark(x, text, colour) {
		if (x < this.xs[0] || x > this.xs[1])
			return;
		this.line([[x, this.ys[0]], [x, this.ys[1]]], colour);
		this.label(text, this.x(x), -9, colour);
	}
}
