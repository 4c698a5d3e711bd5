// Adds histograms, native or classic, into one grid of buckets over time. No count is split:
// buckets that overlap at one time become one cell, and a cell may span several rows.

import { parseValue, type Series } from "../api/query";

export interface Bounds {
  lower: number;
  upper: number;
}

interface Cell extends Bounds {
  time: number;
  count: number;
}

/** A count, over the rows from `first` to `last`. */
export interface GridCell {
  first: number;
  last: number;
  count: number;
}

export interface BucketGrid {
  /** From the lowest up. */
  rows: Bounds[];
  /** For each time that has a histogram, its cells from the lowest up. None overlap. */
  columns: Map<number, GridCell[]>;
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

function entryOf<Key, Value>(map: Map<Key, Value>, key: Key, make: () => Value): Value {
  const value = map.get(key) ?? make();
  map.set(key, value);
  return value;
}

/** A classic bucket counts all that is below its `le`, so each loses the count of the one before. */
function classicCells(all: Series[]): Cell[] {
  // By family, time and bound. "1" and "1.0" are one bound.
  const families = new Map<string, Map<number, Map<number, number>>>();
  for (const series of all.filter((one) => !Number.isNaN(upperBoundOf(one)))) {
    const upper = upperBoundOf(series);
    const key = JSON.stringify({ ...series.labels, le: undefined });
    const family = entryOf(families, key, () => new Map<number, Map<number, number>>());
    for (const [time, text] of series.floats) {
      const totals = entryOf(family, time, () => new Map<number, number>());
      totals.set(upper, (totals.get(upper) ?? 0) + (parseValue(text) || 0));
    }
  }
  return [...families.values()].flatMap((family) =>
    [...family].flatMap(([time, totals]) => {
      let [lower, below] = [-Infinity, 0];
      return [...totals]
        .sort(([a], [b]) => a - b)
        .map(([upper, total]) => {
          const cell = { time, lower, upper, count: Math.max(total - below, 0) };
          [lower, below] = [upper, Math.max(total, below)];
          return cell;
        });
    }),
  );
}

function byBounds(a: Bounds, b: Bounds): number {
  return a.lower - b.lower || a.upper - b.upper || 0;
}

/** Adds up the cells of one time that overlap. */
function disjointCells(cells: Cell[]): Cell[] {
  const joined: Cell[] = [];
  for (const cell of cells.sort(byBounds)) {
    const last = joined.at(-1);
    const count = Number.isFinite(cell.count) ? cell.count : 0;
    if (last && (cell.lower < last.upper || cell.upper === last.upper)) {
      last.upper = Math.max(last.upper, cell.upper);
      last.count += count;
    } else {
      joined.push({ ...cell, count });
    }
  }
  return joined;
}

/** The buckets, cut at each other's bounds. A zero bucket without width has its own row. */
function finestRows(cells: Bounds[]): Bounds[] {
  const reach = new Map<number, number>();
  const points = new Set<number>();
  for (const { lower, upper } of cells) {
    reach.set(lower, Math.max(upper, reach.get(lower) ?? upper));
    reach.set(upper, reach.get(upper) ?? upper);
    if (lower === upper) points.add(lower);
  }
  const edges = [...reach.keys()].sort((a, b) => a - b);
  let covered = -Infinity;
  return edges.flatMap((lower, i) => {
    covered = Math.max(covered, reach.get(lower) ?? lower);
    const own = points.has(lower) ? [{ lower, upper: lower }] : [];
    return covered > lower ? [...own, { lower, upper: edges[i + 1] ?? covered }] : own;
  });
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
  const rows = finestRows(cells).flatMap((row, i, all) => {
    const below = all[i - 1];
    return below ? [...emptyRows(below, row.lower), row] : [row];
  });
  const size = Math.ceil(rows.length / MOST_ROWS);
  return rows.flatMap(({ lower }, i) => {
    const top = rows[Math.min(i + size, rows.length) - 1];
    return top && i % size === 0 ? [{ lower, upper: top.upper }] : [];
  });
}

/** The first and the last row of a bucket. One without width is also at the edge of two others. */
function rowsOf(rows: Bounds[], { lower, upper }: Bounds): [number, number] {
  const own = rows.findIndex((row) => row.lower === lower && row.upper === upper);
  if (own >= 0) return [own, own];
  const last = rows.findIndex((row) => row.upper >= upper);
  const first = rows.findIndex((row) => row.upper > lower);
  return [lower === upper ? last : first, last];
}

function gridCells(cells: Cell[], rows: Bounds[]): GridCell[] {
  const column: GridCell[] = [];
  for (const cell of cells) {
    const [first, last] = rowsOf(rows, cell);
    const below = column.at(-1);
    if (below && below.last >= first)
      Object.assign(below, { last, count: below.count + cell.count });
    else column.push({ first, last, count: cell.count });
  }
  return column;
}

export function bucketGrid(series: Series[]): BucketGrid {
  const byTime = new Map<number, Cell[]>();
  for (const cell of [...series.flatMap(nativeCells), ...classicCells(series)]) {
    entryOf(byTime, cell.time, () => []).push(cell);
  }
  const columns = [...byTime].map(([time, cells]) => [time, disjointCells(cells)] as const);
  const rows = rowsFor(columns.flatMap(([, cells]) => cells));
  return { rows, columns: new Map(columns.map(([time, cells]) => [time, gridCells(cells, rows)])) };
}

/** What a row holds at one time, with the bounds of all the rows that its cell spans. */
export function bucketAt({ rows, columns }: BucketGrid, time: number, row: number) {
  const cells = columns.get(time);
  const found = cells?.find(({ first, last }) => first <= row && row <= last);
  const { first, last, count } = found ?? { first: row, last: row, count: 0 };
  const [lowest, highest] = [rows[first], rows[last]];
  return cells && lowest && highest && { lower: lowest.lower, upper: highest.upper, count };
}
