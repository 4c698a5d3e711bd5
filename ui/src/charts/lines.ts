import type uPlot from "uplot";

import { formatTicks, formatValue } from "../text/numbers";
import { formatTime, type Span } from "../text/time";
import { type Child, h } from "../widgets/dom";
import { valueAxis } from "./axes";
import { resolveColor, swatch } from "./colors";
import type { Drawing } from "./plot";

export interface Line {
  name(): Child;
  color: string;
  /** One for each time. */
  values: (number | null)[];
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
        h("b", {}, formatValue(row.value, 6)),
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
      style: styleOf(line, colors.get(line.color) ?? "", fromZero || lines.length === 1),
      values: line.values,
    })),
    scale: fromZero ? { range: (_plot, _least, most) => [0, (most || 1) * 1.1] } : {},
    axis: valueAxis(formatTicks),
    describe: (index, height) => tooltip(lines, times[index] ?? 0, index, height),
    stops: (index) => lines.flatMap((line) => line.values[index] ?? []),
  };
}
