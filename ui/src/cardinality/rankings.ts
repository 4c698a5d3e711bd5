// The three lists: metrics, labels and values.

import type { Cardinality, Weight } from "../api/status";
import type { Address } from "../shell/address";
import { labelNameText, METRIC_NAME } from "../text/labels";
import { formatBytes, formatChange, formatCount } from "../text/numbers";
import { card, type Child, h, placeholder, styled } from "../widgets/dom";
import { labelList } from "../widgets/labels";
import { type Column, table } from "../widgets/table";
import { narrowed } from "./scope";

export const ORDERS = { series: "Series", bytes: "Bytes", growth: "Growth" };
export type Order = keyof typeof ORDERS;

export const FIRST_ROWS = 15;
export const MOST_ROWS = 10_000;

export function orderOf(address: Address): Order {
  return address.oneOf("sort", Object.keys(ORDERS) as Order[]) ?? "series";
}

interface Row extends Weight {
  name: Child;
  target: Address;
  /** What the list counts and its growth is in: series, or a label's values. */
  count: number;
  previousCount: number;
}

function bySeries(weight: Weight, name: Child, target: Address): Row {
  return { ...weight, name, target, count: weight.series, previousCount: weight.previousSeries };
}

function growth(row: Row): HTMLElement {
  const change = row.count - row.previousCount;
  const title = `${formatCount(row.previousCount)} and ${formatBytes(row.previousBytes)} in the period before`;
  const tone = change > 0 && row.previousCount > 0 ? "grown" : "muted";
  const text = row.previousCount === 0 && change > 0 ? "new" : formatChange(change, formatCount);
  return h("span", { class: tone, title }, text);
}

function ranking(title: string, unit: string, rows: Row[], total: number, address: Address) {
  const order = orderOf(address);
  const sizeOf = (row: Row) =>
    order === "bytes" ? row.bytes : row.count - (order === "growth" ? row.previousCount : 0);
  const largest = Math.max(1, ...rows.map(sizeOf));
  const bar = (row: Row) =>
    styled(h("a", { class: "bar", href: row.target.href }, row.name), {
      "--share": `${(100 * Math.max(sizeOf(row), 0)) / largest}%`,
    });
  const number = (key: Order) => (key === order ? "number sorted" : "number");
  const series: Column<Row> = {
    title: "Series",
    class: "number optional",
    cell: (row) => formatCount(row.series),
  };
  const columns: Column<Row>[] = [
    { title: "Name", class: "wide", cell: bar },
    { title: unit, class: number("series"), cell: (row) => formatCount(row.count) },
    ...(unit === "Series" ? [] : [series]),
    { title: "Bytes", class: number("bytes"), cell: (row) => formatBytes(row.bytes) },
    { title: "Growth", class: number("growth"), cell: growth },
  ];

  const more = Math.min(5 * rows.length, MOST_ROWS);
  const moreLink = { href: address.with({ limit: String(more) }).href, "data-key": title };
  const isCut = rows.length < total;
  return card(
    title,
    isCut ? `${formatCount(rows.length)} of ${formatCount(total)}` : formatCount(total),
    rows.length > 0 ? table(title, columns, rows) : placeholder("None."),
    isCut && more > rows.length && h("p", { class: "more" }, h("a", moreLink, "Show more")),
  );
}

export function rankings({ total, ...lists }: Cardinality, address: Address): HTMLElement {
  const metrics = lists.metrics.map((row) =>
    bySeries(row, labelList([[METRIC_NAME, row.name]]), narrowed(address, [METRIC_NAME, row.name])),
  );
  const labels = lists.labels.map((row) => ({
    ...row,
    name: h("span", { class: "labels" }, labelNameText(row.name)),
    target: address.with({ focus: row.name }),
    count: row.values,
    previousCount: row.previousValues,
  }));
  const values = lists.values.map((row) =>
    bySeries(row, labelList([[row.name, row.value]]), narrowed(address, [row.name, row.value])),
  );
  const focus = address.get("focus");
  const valuesTitle = focus ? `Values of ${labelNameText(focus)}` : "Values";
  const cards = [
    ranking("Metrics", "Series", metrics, total.metrics, address),
    ranking("Labels", "Values", labels, total.labels, address),
  ];
  // What the reader has just asked for comes first.
  cards.splice(focus ? 0 : 2, 0, ranking(valuesTitle, "Series", values, total.values, address));
  return h("div", { class: "rankings" }, cards);
}
