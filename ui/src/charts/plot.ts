// A chart over time, with what all of them share: size, axes, tooltip, zoom and keys.

import uPlot from "uplot";

import { isUtc, type Span } from "../text/time";
import { type Child, fill, h, styled } from "../widgets/dom";
import { timeAxis } from "./axes";

export interface Drawing {
  span: Span;
  /** Rising. The tooltip is for the one nearest to the cursor. */
  times: number[];
  /** For each, a value at every time. */
  lines: { style: uPlot.Series; values: (number | null)[] }[];
  scale: uPlot.Scale;
  axis: uPlot.Axis;
  /** Paints what is not a line, clipped to the chart. */
  paint?(plot: uPlot): void;
  /** The tooltip for a time's index and a height on the scale, if there is anything to say. */
  describe(index: number, height: number): Child;
  /** The heights that the up and down keys visit at a time's index. */
  stops(index: number): number[];
}

export interface Zoom {
  to(span: Span): void;
  out(): void;
}

const KEYS_HINT = "The arrow keys read values";
const TOOLTIP_GAP = 14;
const NOWHERE = { left: -10, top: -10 };

export class Plot {
  readonly element: HTMLElement;
  private readonly tooltip = h("div", { class: "tooltip", role: "status", hidden: true });
  private shown?: { plot: uPlot; drawing: Drawing };
  private keyedStop = 0;

  /** The style sheet sets the height. */
  constructor(
    label: string,
    private readonly zoom?: Zoom,
  ) {
    const hint = `${label}. ${KEYS_HINT}${zoom ? ", and plus and minus zoom" : ""}.`;
    const attributes = { class: "plot", tabindex: 0, role: "application", "aria-label": hint };
    this.element = h("div", attributes, this.tooltip);
    this.element.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.onKey(event)) {
        event.preventDefault();
      }
    });
    this.element.addEventListener("blur", () => this.shown?.plot.setCursor(NOWHERE));
    if (zoom) this.element.addEventListener("dblclick", () => zoom.out());
    new ResizeObserver(() => {
      if (this.element.clientWidth > 0) this.shown?.plot.setSize(this.size());
    }).observe(this.element);
  }

  draw(drawing: Drawing): void {
    const { left = -1, top = -1 } = this.shown?.plot.cursor ?? {};
    this.shown?.plot.destroy();
    this.tooltip.hidden = true;
    const options = this.options(drawing);
    // A chart that is polled keeps its tooltip.
    if (left >= 0) options.cursor = { ...options.cursor, left, top };
    const data: uPlot.AlignedData = [drawing.times, ...drawing.lines.map((line) => line.values)];
    this.shown = { plot: new uPlot(options, data, this.element), drawing };
  }

  /** Dims the other lines; without an index, none. */
  emphasize(line?: number): void {
    this.shown?.plot.setSeries(line === undefined ? null : line + 1, { focus: true });
  }

  private size() {
    return { width: this.element.clientWidth || 600, height: this.element.clientHeight || 200 };
  }

  private options(drawing: Drawing): uPlot.Options {
    return {
      ...this.size(),
      ms: 1,
      padding: [10, 32, 0, 0], // Half of a date fits to the right of the last tick.
      tzDate: (time) => (isUtc() ? uPlot.tzDate(new Date(time), "Etc/UTC") : new Date(time)),
      legend: { show: false },
      focus: { alpha: 0.2 },
      cursor: {
        y: false,
        points: { show: drawing.lines.length <= 20 ? undefined : false, size: 6 },
        drag: { x: Boolean(this.zoom), y: false, setScale: false, dist: 5 },
        bind: { dblclick: () => null },
      },
      scales: { x: { range: drawing.span }, y: drawing.scale },
      axes: [timeAxis(), drawing.axis],
      series: [{}, ...drawing.lines.map((line) => line.style)],
      hooks: {
        draw: [(plot) => paintClipped(plot, drawing)],
        setCursor: [(plot) => this.showTooltip(plot, drawing)],
        setSelect: [(plot) => this.zoomToSelection(plot)],
      },
    };
  }

  private zoomToSelection(plot: uPlot): void {
    const { left, width } = plot.select;
    if (width <= 0) return;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.zoom?.to([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
  }

  private showTooltip(plot: uPlot, drawing: Drawing): void {
    const { idx, left = -1, top = -1 } = plot.cursor;
    const text = idx != null && left >= 0 && drawing.describe(idx, plot.posToVal(top, "y"));
    this.tooltip.hidden = !text;
    if (!text) return;
    fill(this.tooltip, text);
    const x = plot.over.offsetLeft + left;
    const width = this.tooltip.offsetWidth + TOOLTIP_GAP;
    const lowest = this.element.clientHeight - this.tooltip.offsetHeight;
    const fitsRight = x + width <= this.element.clientWidth;
    styled(this.tooltip, {
      translate: `${fitsRight ? x + TOOLTIP_GAP : Math.max(x - width, 0)}px ${Math.min(top + TOOLTIP_GAP, lowest)}px`,
    });
  }

  /** Returns whether the key is one of ours. */
  private onKey({ key, shiftKey }: KeyboardEvent): boolean {
    if (!this.shown) return false;
    const { plot, drawing } = this.shown;
    const last = drawing.times.length - 1;
    const active = (plot.cursor.left ?? -1) >= 0;
    const stride = !active ? 0 : shiftKey ? 10 : 1;
    let index = active ? (plot.cursor.idx ?? last) : last;
    let stop = this.keyedStop;

    if (key === "ArrowLeft") index -= stride;
    else if (key === "ArrowRight") index += stride;
    else if (key === "ArrowUp") stop -= stride;
    else if (key === "ArrowDown") stop += stride;
    else if (key === "Home") index = 0;
    else if (key === "End") index = last;
    else if (key === "Escape") plot.setCursor(NOWHERE);
    else if (key === "-" && this.zoom) this.zoom.out();
    else if ((key === "+" || key === "=") && this.zoom) {
      this.zoom.to(halfAround(drawing.span, drawing.times[index] ?? drawing.span[1]));
    } else return false;

    if (/^(Arrow|Home|End)/.test(key)) this.moveCursor(clamp(index, 0, last), stop);
    return true;
  }

  private moveCursor(index: number, wantedStop: number): void {
    if (!this.shown) return;
    const { plot, drawing } = this.shown;
    const stops = [...new Set(drawing.stops(index))].sort((a, b) => b - a);
    const stop = clamp(wantedStop, 0, stops.length - 1);
    this.keyedStop = stop;
    const height = stops[stop];
    plot.setCursor({
      left: Math.max(plot.valToPos(drawing.times[index] ?? 0, "x"), 0),
      top: height === undefined ? 0 : plot.valToPos(height, "y"),
    });
  }
}

function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(value, most));
}

function halfAround([start, end]: Span, time: number): Span {
  const half = (end - start) / 2;
  const first = clamp(time - half / 2, start, end - half);
  return [first, first + half];
}

function paintClipped(plot: uPlot, drawing: Drawing): void {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  drawing.paint?.(plot);
  ctx.restore();
}

/** Fills from one time and height to another, at least a pixel wide. For `paint`. */
export function fillBox(plot: uPlot, [start, end]: Span, [bottom, top]: [number, number]): void {
  const x = (time: number) => Math.round(plot.valToPos(time, "x", true));
  const y = (height: number) => Math.round(plot.valToPos(height, "y", true));
  const width = Math.max(x(end) - x(start), 1);
  plot.ctx.fillRect(x(start), y(top), width, y(bottom) - y(top));
}
