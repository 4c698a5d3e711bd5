// An answer in the columns of a CSV export. A histogram, which that cannot hold, has its count and
// sum in two more.

import type { Answer } from "../api/query";
import { METRIC_NAME } from "../text/labels";
import { isoTime } from "../text/time";

const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel does not read UTF-8.
const NEEDS_PREFIX = /^(label:.*|__name__|(greptime_)?(timestamp|value)|histogram_(count|sum))$/is;

// A spreadsheet runs a cell that starts as a formula, even in quotes, but not after an apostrophe.
// One that is set to split at semicolons or tabs sees cells start inside our quotes too. The rule
// is that of src/formats/csv/csv_record.cc, whose import removes the apostrophes.
const BEFORE_FORMULA = /^(?=[' \n]*[=+\-@\t\r])|(?<=[;\t\r\n])(?=['" ]*[=+\-@])/g;
const NEGATIVE_NUMBER = /^-\d*\.?\d+$/;

function textCell(text: string, column: number): string {
  // As a line's first cell, a number could begin a formula that the next cell completes.
  if (column > 0 && NEGATIVE_NUMBER.test(text)) return text;
  const safe = text.replace(BEFORE_FORMULA, "'");
  return /^[\w:./-]*$/.test(safe) ? safe : `"${safe.replaceAll('"', '""')}"`;
}

function numberCell(text: string): string {
  return text === "+Inf" ? "inf" : text === "-Inf" ? "-1e999" : text;
}

/** In pieces, since the whole may be longer than a string can be. */
export function csvOf({ type, series }: Pick<Answer, "type" | "series">): string[] {
  const names = [...new Set(series.flatMap(({ labels }) => Object.keys(labels)))].sort(
    (a, b) => Number(b === METRIC_NAME) - Number(a === METRIC_NAME) || (a < b ? -1 : 1),
  );
  const more = series.some((one) => one.histograms.length > 0)
    ? ["histogram_count", "histogram_sum"]
    : [];
  const titles = names
    .map((name) => (name !== METRIC_NAME && NEEDS_PREFIX.test(name) ? `label:${name}` : name))
    .map(textCell);
  const valueCell = type === "string" ? (text: string) => textCell(text, 1) : numberCell;
  const line = (cells: string[]) => `${cells.join(",")}\r\n`;

  const bodies = series.map(({ labels, floats, histograms }) => {
    const own = new Map(Object.entries(labels));
    const cells = names.map((name) => own.get(name) ?? "").map(textCell);
    const rows: [number, string[]][] = [];
    for (const [time, value] of floats)
      rows.push([time, [valueCell(value), ...more.map(() => "")]]);
    for (const [time, { count, sum }] of histograms) {
      rows.push([time, ["", numberCell(count), numberCell(sum)]]);
    }
    rows.sort(([a], [b]) => a - b);
    return rows.map(([time, values]) => line([...cells, isoTime(time), ...values])).join("");
  });
  return [BYTE_ORDER_MARK + line([...titles, "timestamp", "value", ...more]), ...bodies];
}
