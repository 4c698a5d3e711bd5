// A line for each series, and the legend under them.

import { type Answer, parseValue, type Series } from "../api/query";
import { seriesColor, swatch } from "../charts/colors";
import { type Line, lineDrawing } from "../charts/lines";
import { Plot, type Zoom } from "../charts/plot";
import { factorLabels, selectorText } from "../text/labels";
import { formatValue } from "../text/numbers";
import { button, type Child, h } from "../widgets/dom";
import { labelList } from "../widgets/labels";
import { type Column, table } from "../widgets/table";
import { drawnSpan, stepTimes } from "./steps";

const SUMMARIES: Record<string, (values: number[]) => number> = {
  Min: (values) => Math.min(...values),
  Mean: (values) => values.reduce((sum, value) => sum + value / values.length, 0),
  Max: (values) => Math.max(...values),
  Last: (values) => values.at(-1) ?? NaN,
};

interface Entry extends Line {
  key: string;
  /** All that the series has, with the NaNs and infinities that a line cannot show. */
  numbers: number[];
}

function valuesAt(times: number[], { floats }: Series): Line["values"] {
  const byTime = new Map(floats);
  return times.map((time) => {
    const value = parseValue(byTime.get(time) ?? "NaN");
    return Number.isFinite(value) ? value : null;
  });
}

function summaryColumn([title, summarize]: [string, (values: number[]) => number]): Column<Entry> {
  const sortKey = ({ numbers }: Entry) => {
    const known = title === "Last" ? numbers : numbers.filter((value) => !Number.isNaN(value));
    return known.length > 0 ? summarize(known) : NaN;
  };
  const kind = title === "Last" ? "number" : "number optional";
  return { title, class: kind, sortKey, cell: (entry) => formatValue(sortKey(entry)) };
}

export class Graph {
  private readonly plot: Plot;
  /** The keys of the series that the legend has picked. It outlasts a zoom. None means all. */
  private picked = new Set<string>();

  constructor(zoom: Zoom) {
    this.plot = new Plot("Graph", zoom);
  }

  render({ question, series: all }: Answer): Child {
    const series = all.filter(({ floats }) => floats.length > 0);
    const times = stepTimes(question);
    const { common, distinct } = factorLabels(series.map(({ labels }) => labels));
    const entries = series.map((one, i): Entry => ({
      key: selectorText(Object.entries(one.labels)),
      name: () => labelList(distinct[i] ?? []),
      color: seriesColor(i),
      values: valuesAt(times, one),
      numbers: one.floats.map(([, text]) => parseValue(text)),
    }));
    this.picked = new Set(entries.map(({ key }) => key).filter((key) => this.picked.has(key)));

    const toggles = new Map<Entry, HTMLElement>();
    const isDrawn = ({ key }: Entry) => this.picked.size === 0 || this.picked.has(key);
    const draw = () => {
      this.plot.draw(lineDrawing(drawnSpan(question), times, entries.filter(isDrawn)));
      for (const [entry, toggle] of toggles) toggle.ariaPressed = String(isDrawn(entry));
    };
    const toggleOf = (entry: Entry) => {
      const pick = (event: MouseEvent) => {
        this.pick(entry.key, event.shiftKey || event.ctrlKey || event.metaKey, entries);
        draw();
      };
      const title = "Show only this series. With Shift, add or remove it.";
      const toggle = button({ class: "plain", title }, pick, [swatch(entry.color), entry.name()]);
      toggles.set(entry, toggle);
      return toggle;
    };
    const emphasizeOnHover = (row: HTMLElement, entry: Entry) => {
      const place = () => (isDrawn(entry) ? entries.filter(isDrawn).indexOf(entry) : undefined);
      row.addEventListener("mouseenter", () => this.plot.emphasize(place()));
      row.addEventListener("mouseleave", () => this.plot.emphasize());
    };

    const columns: Column<Entry>[] = [
      { title: "Series", class: "wide", cell: toggleOf, sortKey: ({ key }) => key },
      ...Object.entries(SUMMARIES).map(summaryColumn),
    ];
    const legend = table("Legend", columns, entries, emphasizeOnHover);
    legend.classList.add("legend");
    draw();
    return [
      this.plot.element,
      common.length > 0 &&
        h("p", { class: "common" }, h("span", { class: "muted" }, "All have "), labelList(common)),
      legend,
    ];
  }

  private pick(key: string, keepOthers: boolean, entries: Entry[]): void {
    if (!keepOthers) {
      this.picked = new Set(this.picked.size === 1 && this.picked.has(key) ? [] : [key]);
      return;
    }
    if (this.picked.size === 0) this.picked = new Set(entries.map((entry) => entry.key));
    if (!this.picked.delete(key)) this.picked.add(key);
  }
}
