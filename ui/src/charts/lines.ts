import uPlot from "uplot";

import { formatTicks, formatValue } from "../text/numbers";
import { formatTime, type Span } from "../text/time";
import { type Child, h } from "../widgets/dom";
import { valueAxis } from "./axes";
import { resolveColor, swatch } from "./colors";
import { type Drawing, fillBox } from "./plot";

export interface Line {
  name(): Child;
  color: string;
  /** One for each time. */
  values: (number | null)[];
  /** The least and the greatest value between each time and the one before. */
  band?: [least: (number | null)[], greatest: (number | null)[]];
  /** Significant ones, if the usual would not tell its values apart. */
  digits?: number;
}

const MOST_TOOLTIP_ROWS = 6;

/** A value between two gaps has no line, so it needs a dot. */
function loneIndexes(values: Line["values"]): number[] {
  return values.flatMap((value, i) =>
    value !== null && values[i - 1] == null && values[i + 1] == null ? [i] : [],
  );
}

function styleOf(line: Line, color: string, filled: boolean): uPlot.Series {
  return {
    stroke: color,
    width: 1.5,
    fill: filled ? color.replace(")", ", 0.1)") : undefined,
    points: { show: false, filter: loneIndexes(line.values), size: 4, fill: color },
  };
}

function valueText({ digits = 0 }: Line, value: number): string {
  return formatValue(value, Math.max(digits, 6));
}

function bandText(line: Line, index: number): Child {
  const [least, greatest] = (line.band ?? []).map((edge) => edge[index]);
  if (least == null || greatest == null || least === greatest) return null;
  return h("span", { class: "muted" }, `${valueText(line, least)} to ${valueText(line, greatest)}`);
}

function paintBand(plot: uPlot, times: number[], [least, greatest]: NonNullable<Line["band"]>) {
  const half = ((times[1] ?? 0) - (times[0] ?? 0)) / 2;
  times.forEach((time, i) => {
    const [low, high] = [least[i], greatest[i]];
    if (low != null && high != null) fillBox(plot, [time - half, time + half], [low, high]);
  });
}

/** Takes in the bands, which the chart does not know of. */
function bandScale(lines: Line[]): uPlot.Scale {
  const edges = lines.flatMap(({ band = [] }) => band.flat()).filter((value) => value !== null);
  if (edges.length === 0) return {};
  const least = edges.reduce((a, b) => Math.min(a, b));
  const greatest = edges.reduce((a, b) => Math.max(a, b));
  return {
    range: (_plot, min, max) =>
      uPlot.rangeNum(Math.min(min, least), Math.max(max, greatest), 0.1, true),
  };
}

/** The lines nearest to the cursor, from the highest down. */
function tooltip(lines: Line[], time: number, index: number, height: number): Child {
  const present = lines.flatMap((line) => {
    const value = line.values[index];
    return value == null ? [] : [{ line, value }];
  });
  if (present.length === 0) return null;
  present.sort((a, b) => Math.abs(a.value - height) - Math.abs(b.value - height));
  const rows = present.slice(0, MOST_TOOLTIP_ROWS).sort((a, b) => b.value - a.value);
  const others = present.length - rows.length;
  return [
    h("time", {}, formatTime(time)),
    rows.map((row) =>
      h(
        "div",
        { class: row === present[0] ? "row nearest" : "row" },
        swatch(row.line.color),
        h("span", { class: "name" }, row.line.name()),
        h("b", {}, valueText(row.line, row.value)),
        bandText(row.line, index),
      ),
    ),
    others > 0 && h("div", { class: "muted" }, `and ${others} more`),
  ];
}

export function lineDrawing(span: Span, times: number[], lines: Line[], fromZero = false): Drawing {
  const colors = new Map([...new Set(lines.map((l) => l.color))].map((c) => [c, resolveColor(c)]));
  return {
    span,
    times,
    lines: lines.map((line) => ({
      style: styleOf(
        line,
        colors.get(line.color) ?? "",
        fromZero || (lines.length === 1 && !line.band),
      ),
      values: line.values,
    })),
    scale: fromZero ? { range: (_plot, _least, most) => [0, (most || 1) * 1.1] } : bandScale(lines),
    axis: valueAxis(formatTicks),
    paint(plot) {
      plot.ctx.globalAlpha = 0.3;
      for (const { band, color } of lines) {
        plot.ctx.fillStyle = colors.get(color) ?? "";
        if (band) paintBand(plot, times, band);
      }
    },
    describe: (index, height) => tooltip(lines, times[index] ?? 0, index, height),
    stops: (index) => lines.flatMap((line) => line.values[index] ?? []),
  };
}
