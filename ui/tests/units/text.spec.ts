import { expect, test } from "@playwright/test";

import type { Series } from "../../src/api/query";
import { csvOf } from "../../src/query/csv";
import { faultRange } from "../../src/query/fault";
import { formatDuration, parseDuration } from "../../src/text/duration";
import { escapeLabelName, quote, selectorText } from "../../src/text/labels";
import { formatBytes, formatTicks, formatValue } from "../../src/text/numbers";
import { formatTime, parseTime, useUtc } from "../../src/text/time";

test("durations", () => {
  expect(["1h30m", " 1.5h ", "5400", "1h 30m"].map(parseDuration)).toEqual(Array(4).fill(5.4e6));
  for (const bad of ["", "0", "-1h", "1x", "h", "1h5", "1..2", "300y"]) {
    expect(parseDuration(bad), bad).toBeUndefined();
  }
  for (const text of ["1ms", "1m30s", "7d", "1y30d12h"]) {
    expect(formatDuration(parseDuration(text) ?? 0)).toBe(text);
  }
});

test("times", () => {
  useUtc(true);
  const forms = ["2024-03-01 12:00", "2024-03-01t13:00:00+01:00", "1709294400"];
  expect(forms.map(parseTime)).toEqual(Array(3).fill(1709294400000));
  for (const bad of ["", "2024", "2023-02-29", "2024-13-01", "2024-03-01 25:00", "1/3/2024"]) {
    expect(parseTime(bad), bad).toBeUndefined();
  }
  expect([-1, 9e18].map(formatTime)).toEqual(["1969-12-31 23:59:59.999", "9000000000000000000"]);
});

test("numbers", () => {
  const values = [0, -0.0125, 999.99, 1234567, 1e-7, 1e300, NaN, -Infinity];
  expect(values.map((value) => formatValue(value)).join(" ")).toBe(
    "0 -0.0125 1k 1.235M 1e-7 1e+300 NaN -Inf",
  );
  expect(formatTicks([1e9, 1e9 + 250, 1e9 + 500])).toEqual(["1G", "1.00000025G", "1.0000005G"]);
  expect([0, 1023, 1536, 2 ** 40].map(formatBytes)).toEqual(["0 B", "1023 B", "1.5 KiB", "1 TiB"]);
});

test("selectors", () => {
  expect(selectorText([["__name__", "inf"]])).toBe('{"inf"}');
  expect(selectorText(Object.entries({ "a.b": 'x"\\\n', __name__: "up" }))).toBe(
    String.raw`up{"a.b"="x\"\\\n"}`,
  );
  expect(quote("a\u202eb")).toBe(String.raw`"a\u202eb"`);
  expect(["a_b", "a_b/😀", "U__x"].map(escapeLabelName)).toEqual([
    "a_b",
    "U__a__b_2f__1f600_",
    "U__U____x",
  ]);
});

test("the place of an error", () => {
  expect(faultRange('a +\n{x="é"} oops', "2:10: parse error: …")).toEqual([12, 16]);
  expect(faultRange("sum( ", "1:6: parse error: unclosed")).toEqual([3, 4]);
  expect(faultRange("up", "query timed out")).toBeUndefined();
});

test("no cell of a CSV starts a formula, and no label takes a column's name", () => {
  const histogram = { count: "2", sum: "-Inf" };
  const labels = { Value: "+1", "=name": " -x", z: "\tx" };
  const series: Series[] = [{ labels, floats: [[1, "+Inf"]], histograms: [[0, histogram]] }];
  expect(csvOf({ type: "matrix", series }).join("").split("\r\n")).toEqual([
    `\ufeff"'=name",label:Value,z,timestamp,value,histogram_count,histogram_sum`,
    `"' -x","'+1","'\tx",1970-01-01T00:00:00Z,,2,-1e999`,
    `"' -x","'+1","'\tx",1970-01-01T00:00:00.001Z,inf,,`,
    "",
  ]);
  const text: Series[] = [{ labels: {}, floats: [[0, "=1;=2;3\n@4"]], histograms: [] }];
  expect(csvOf({ type: "string", series: text })[1]).toContain(`,"'=1;'=2;3\n'@4"`);
  const more: Series[] = [
    { labels: { a: "-2", b: "-2.5", c: `a;'=1;"+2` }, floats: [[0, "1"]], histograms: [] },
  ];
  expect(csvOf({ type: "vector", series: more })[1]).toContain(`"'-2",-2.5,"a;''=1;'""+2",`);
});
