// Adds histograms, native or classic, into one grid of buckets over time. No count is split between
// rows: where layouts differ, their overlapping buckets become one row.

import { parseValue, type Series } from "../api/query";

export interface Bounds {
  lower: number;
  upper: number;
}

interface Cell extends Bounds {
  time: number;
  count: number;
}

export interface BucketGrid {
  /** From the lowest up. */
  rows: Bounds[];
  /** For each time that has a histogram, a count for each row. */
  columns: Map<number, number[]>;
}

const MOST_ROWS = 80;

function upperBoundOf({ labels }: Series): number {
  return parseValue(labels.le ?? "NaN");
}

export function isHistogram(series: Series): boolean {
  return series.histograms.length > 0 || !Number.isNaN(upperBoundOf(series));
}

function nativeCells({ histograms }: Series): Cell[] {
  return histograms.flatMap(([time, { buckets = [] }]) =>
    buckets.map(([, lower, upper, count]) => ({
      time,
      lower: parseValue(lower),
      upper: parseValue(upper),
      count: parseValue(count),
    })),
  );
}

/** A classic bucket counts all that is below its `le`, so each loses the count of the one before. */
function classicCells(all: Series[]): Cell[] {
  const buckets = all.filter((series) => !Number.isNaN(upperBoundOf(series)));
  buckets.sort((a, b) => upperBoundOf(a) - upperBoundOf(b) || 0);
  const families = new Map<string, Map<number, { upper: number; total: number }>>();
  return buckets.flatMap((series) => {
    const upper = upperBoundOf(series);
    const key = JSON.stringify({ ...series.labels, le: undefined });
    const below = families.get(key) ?? new Map<number, { upper: number; total: number }>();
    families.set(key, below);
    return series.floats.map(([time, text]) => {
      const before = below.get(time) ?? { upper: -Infinity, total: 0 };
      const total = Math.max(parseValue(text) || 0, before.total);
      below.set(time, { upper, total });
      return { time, lower: before.upper, upper, count: total - before.total };
    });
  });
}

function disjointRows(cells: Bounds[]): Bounds[] {
  const widest = new Map<number, number>();
  for (const { lower, upper } of cells) {
    widest.set(lower, Math.max(upper, widest.get(lower) ?? upper));
  }
  const rows: Bounds[] = [];
  for (const [lower, upper] of [...widest].sort(([a], [b]) => a - b)) {
    const last = rows.at(-1);
    if (last && lower < last.upper) last.upper = Math.max(last.upper, upper);
    else rows.push({ lower, upper });
  }
  return rows;
}

/** The server leaves out empty buckets. Their rows are as wide, in ratio, as the one below. */
function emptyRows(below: Bounds, upper: number): Bounds[] {
  const lower = below.upper;
  if (lower === upper) return [];
  const octaves = Math.log2(below.upper / below.lower);
  const schema = Math.log2(Math.abs(octaves));
  const isExponential = Math.abs(schema - Math.round(schema)) < 1e-6 && upper / lower > 0;
  const count = isExponential ? Math.round(Math.log2(upper / lower) / octaves) : 1;
  const length = Math.min(Math.max(count, 1), 10 * MOST_ROWS);
  const bound = (i: number) =>
    i === 0 ? lower : i === length ? upper : lower * (upper / lower) ** (i / length);
  return Array.from({ length }, (_, i) => ({ lower: bound(i), upper: bound(i + 1) }));
}

function rowsFor(cells: Bounds[]): Bounds[] {
  const rows = disjointRows(cells).flatMap((row, i, all) => {
    const below = all[i - 1];
    return below ? [...emptyRows(below, row.lower), row] : [row];
  });
  const size = Math.ceil(rows.length / MOST_ROWS);
  return rows.flatMap(({ lower }, i) => {
    const top = rows[Math.min(i + size, rows.length) - 1];
    return top && i % size === 0 ? [{ lower, upper: top.upper }] : [];
  });
}

/** A zero bucket without width lies in its own row, but also at the edge of two others. */
function rowOf(rows: Bounds[], { lower, upper }: Bounds): number {
  const own = rows.findIndex((row) => row.lower === lower && row.upper === upper);
  return own >= 0 ? own : rows.findIndex((row) => row.lower <= lower && upper <= row.upper);
}

export function bucketGrid(series: Series[]): BucketGrid {
  const cells = [...series.flatMap(nativeCells), ...classicCells(series)];
  const rows = rowsFor(cells);
  const rowByBounds = new Map<string, number>();
  const columns = new Map<number, number[]>();
  for (const { time, lower, upper, count } of cells) {
    const key = `${lower} ${upper}`;
    const row = rowByBounds.get(key) ?? rowOf(rows, { lower, upper });
    rowByBounds.set(key, row);
    const column = columns.get(time) ?? rows.map(() => 0);
    columns.set(time, column);
    if (Number.isFinite(count)) column[row] = (column[row] ?? 0) + count;
  }
  return { rows, columns };
}
