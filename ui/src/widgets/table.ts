import { button, type Child, fill, h } from "./dom";

export interface Column<Row> {
  title: string;
  cell(row: Row): Child;
  /** `number` aligns right, `wide` takes the spare room, and a narrow screen drops `optional`. */
  class?: string;
  /** Lets a click on the title sort by this column: numbers falling first, texts rising. */
  sortKey?(row: Row): number | string;
}

const NATURAL = new Intl.Collator("en", { numeric: true });

function compare(a: number | string, b: number | string): number {
  if (typeof a === "string" || typeof b === "string") return NATURAL.compare(String(a), String(b));
  return Number(Number.isNaN(a)) - Number(Number.isNaN(b)) || b - a || 0;
}

export function table<Row>(
  label: string,
  columns: Column<Row>[],
  rows: readonly Row[],
  decorate?: (element: HTMLTableRowElement, row: Row) => void,
): HTMLElement {
  const lines = rows.map((row) => {
    const cells = columns.map((column) =>
      h("td", { class: column.class, "data-title": column.title }, column.cell(row)),
    );
    const element = h("tr", {}, cells);
    decorate?.(element, row);
    return { row, element };
  });
  const body = h("tbody");
  const showLines = () =>
    fill(
      body,
      lines.map(({ element }) => element),
    );

  const titles = columns.map((column) => {
    const title = h("th", { class: column.class, scope: "col" }, column.title);
    const keyOf = column.sortKey?.bind(column);
    if (!keyOf || !rows[0] || rows.length < 2) return title;
    const first = typeof keyOf(rows[0]) === "string" ? "ascending" : "descending";
    const sort = () => {
      const reverse = title.ariaSort === first;
      for (const other of titles) other.ariaSort = null;
      title.ariaSort = reverse === (first === "ascending") ? "descending" : "ascending";
      lines.sort((a, b) => (reverse ? -1 : 1) * compare(keyOf(a.row), keyOf(b.row)));
      showLines();
    };
    title.replaceChildren(button({ class: "plain" }, sort, column.title));
    return title;
  });

  showLines();
  const head = h("thead", {}, h("tr", {}, titles));
  return h("div", { class: "table" }, h("table", { "aria-label": label }, head, body));
}
