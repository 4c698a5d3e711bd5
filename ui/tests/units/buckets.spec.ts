import { expect, test } from "@playwright/test";

import type { Series } from "../../src/api/query";
import { bucketAt, bucketGrid } from "../../src/query/buckets";

function native(...buckets: [lower: number, upper: number, count: number][]): Series {
  const spelled = buckets.map(([lower, upper, count]): [number, string, string, string] => {
    return [0, String(lower), String(upper), String(count)];
  });
  return { labels: {}, floats: [], histograms: [[0, { count: "", sum: "", buckets: spelled }]] };
}

function classic(job: string, counts: Record<string, number>): Series[] {
  return Object.entries(counts).map(([le, count]) => {
    return { labels: { job, le }, floats: [[0, String(count)]], histograms: [] };
  });
}

function rowsOf(series: Series[]): string[] {
  const grid = bucketGrid(series);
  return grid.rows.map(
    ({ lower, upper }, i) => `${lower}..${upper}: ${bucketAt(grid, 0, i)?.count ?? NaN}`,
  );
}

test("finer buckets join the coarser that hold them, and gaps keep their size", () => {
  expect(rowsOf([native([1, 2, 1], [2, 4, 2]), native([1, 4, 4], [64, 256, 8])])).toEqual([
    "1..4: 7",
    "4..16: 0",
    "16..64: 0",
    "64..256: 8",
  ]);
});

test("negative buckets and the zero bucket have rows", () => {
  expect(rowsOf([native([-8, -4, 1], [-1, -0.5, 2], [-0, 0, 3], [1, 2, 4])])).toEqual([
    "-8..-4: 1",
    "-4..-2: 0",
    "-2..-1: 0",
    "-1..-0.5: 2",
    "-0.5..0: 0",
    "0..0: 3",
    "0..1: 0",
    "1..2: 4",
  ]);
});

test("classic histograms add up at the bounds that they share", () => {
  const a = classic("a", { "+Inf": 10, "10": 9, "2": 4, "1": 1 });
  const b = classic("b", { "2.0": 20, "10": 19, "+Inf": 30 });
  expect(rowsOf([...a, ...b])).toEqual(["-Infinity..2: 24", "2..10: 5", "10..Infinity: 11"]);
});

test("many buckets become fewer rows, with the same total", () => {
  const fine = Array.from({ length: 1000 }, (_, i): [number, number, number] => {
    return [2 ** (i / 256), 2 ** ((i + 1) / 256), 1];
  });
  const counts = bucketGrid([native(...fine)]).columns.get(0) ?? [];
  expect(counts.length).toBeLessThanOrEqual(80);
  expect(counts.reduce((sum, { count }) => sum + count, 0)).toBe(1000);
});
