import type { Answer } from "../api/query";
import { valueAxis } from "../charts/axes";
import { heatColor, resolveColor } from "../charts/colors";
import { fillBox, Plot, type Zoom } from "../charts/plot";
import { formatValue } from "../text/numbers";
import { formatTime } from "../text/time";
import { type Child, h, placeholder } from "../widgets/dom";
import { type Bounds, bucketAt, type BucketGrid, bucketGrid } from "./buckets";
import { drawnSpan, stepTimes } from "./steps";

const SHADES = 32;
const MOST_TICKS = 10;

export function boundsText({ lower, upper }: Bounds): string {
  if (lower === -Infinity) return `up to ${formatValue(upper)}`;
  if (upper === Infinity) return `above ${formatValue(lower)}`;
  return `${formatValue(lower)} to ${formatValue(upper)}`;
}

function tooltip(grid: BucketGrid, time: number, height: number): Child {
  const bucket = bucketAt(grid, time, Math.floor(height));
  if (!bucket) return null;
  const { count } = bucket;
  const share = count / (grid.columns.get(time) ?? []).reduce((sum, cell) => sum + cell.count, 0);
  return [
    h("time", {}, formatTime(time)),
    h("div", { class: "row" }, h("span", {}, boundsText(bucket)), h("b", {}, formatValue(count))),
    share > 0 && h("div", { class: "muted" }, `${formatValue(100 * share, 3)}% of this step`),
  ];
}

function boundsAxis(rows: Bounds[]) {
  const stride = Math.ceil(rows.length / MOST_TICKS);
  const edges = [rows[0]?.lower ?? 0, ...rows.map((row) => row.upper)];
  return {
    ...valueAxis((ticks) => ticks.map((tick) => formatValue(edges[tick] ?? NaN, 3))),
    splits: () => [...edges.keys()].filter((i) => i % stride === 0 && edges[i] !== -Infinity),
  };
}

/** All the histograms of an answer, added up. */
export class HeatMap {
  private readonly plot: Plot;

  constructor(zoom: Zoom) {
    this.plot = new Plot("Heat map", zoom);
  }

  render({ question, series }: Answer): Child {
    const grid = bucketGrid(series);
    const largest = Math.max(
      0,
      ...[...grid.columns.values()].map((all) => Math.max(...all.map(({ count }) => count))),
    );
    if (largest === 0) return placeholder("The histograms counted nothing in this period.");

    const times = stepTimes(question);
    const half = question.stepMs / 2;
    const shades = Array.from({ length: SHADES + 1 }, (_, i) =>
      resolveColor(heatColor(i / SHADES)),
    );
    this.plot.draw({
      span: drawnSpan(question),
      times,
      lines: [{ style: {}, values: times.map(() => null) }],
      scale: { range: [0, grid.rows.length] },
      axis: boundsAxis(grid.rows),
      paint(plot) {
        for (const [time, cells] of grid.columns) {
          for (const { first, last, count } of cells) {
            if (count <= 0) continue;
            // By the square root, so that a thin tail shows beside a peak.
            plot.ctx.fillStyle = shades[Math.round(Math.sqrt(count / largest) * SHADES)] ?? "";
            fillBox(plot, [time - half, time + half], [first, last + 1]);
          }
        }
      },
      describe: (index, height) => tooltip(grid, times[index] ?? 0, height),
      stops: () => grid.rows.map((_, row) => row + 0.5),
    });
    const marks = [0, largest / 4, largest].map((count) => h("span", {}, formatValue(count, 3)));
    return [this.plot.element, h("div", { class: "heat-scale muted" }, marks)];
  }
}
