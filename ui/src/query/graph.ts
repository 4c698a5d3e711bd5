// A line for each series, and the legend under them.

import { parseValue, type Series } from "../api/query";
import { seriesColor, swatch } from "../charts/colors";
import { type Line, lineDrawing } from "../charts/lines";
import { Plot, type Zoom } from "../charts/plot";
import { amend, currentAddress } from "../shell/address";
import { factorLabels, METRIC_NAME, selectorText } from "../text/labels";
import { digitsToShow, formatValue } from "../text/numbers";
import { button, type Child, h } from "../widgets/dom";
import { labelList } from "../widgets/labels";
import { type Column, table } from "../widgets/table";
import type { Result } from "./load";
import { drawnSpan, stepTimes } from "./steps";

const SUMMARIES = ["Min", "Mean", "Max", "Last"] as const;
type Summary = (typeof SUMMARIES)[number];

interface Entry extends Line {
  key: string;
  summary: Record<Summary, number>;
}

/** With the NaNs and infinities that a line cannot show. */
function numbersOf({ floats }: Series): number[] {
  return floats.map(([, text]) => parseValue(text));
}

function summarize(series: Series, extremes: Series[]): Entry["summary"] {
  const known = (one: Series) => numbersOf(one).filter((value) => !Number.isNaN(value));
  const [steps, all] = [known(series), [series, ...extremes].flatMap(known)];
  const Last = numbersOf(series).at(-1) ?? NaN;
  if (steps.length === 0) return { Min: NaN, Mean: NaN, Max: NaN, Last };
  const Mean = steps.reduce((sum, value) => sum + value / steps.length, 0);
  return { Min: Math.min(...all), Mean, Max: Math.max(...all), Last };
}

/** Enough to show how a line moves, or else how it differs from the nearest other one. */
function setDigits(entries: Entry[]): void {
  const lasts = [...new Set(entries.map(({ summary }) => summary.Last))].filter(Number.isFinite);
  lasts.sort((a, b) => a - b);
  const places = new Map(lasts.map((last, i) => [last, i]));
  for (const entry of entries) {
    const { Min, Max, Last } = entry.summary;
    const at = places.get(Last) ?? NaN;
    const nearest = Math.min(
      Last - (lasts[at - 1] ?? -Infinity),
      (lasts[at + 1] ?? Infinity) - Last,
    );
    entry.digits = digitsToShow(Max - Min || nearest, Max);
  }
}

/** Functions of a window drop the metric's name. */
function namelessKey({ labels }: Series): string {
  return selectorText(Object.entries(labels).filter(([name]) => name !== METRIC_NAME));
}

function valuesAt(times: number[], { floats }: Series): Line["values"] {
  const byTime = new Map(floats);
  return times.map((time) => {
    const value = parseValue(byTime.get(time) ?? "NaN");
    return Number.isFinite(value) ? value : null;
  });
}

function summaryColumn(title: Summary): Column<Entry> {
  return {
    title,
    class: title === "Last" ? "number" : "number optional",
    sortKey: ({ summary }) => summary[title],
    cell: ({ summary, digits }) => formatValue(summary[title], digits),
  };
}

export class Graph {
  private readonly plot: Plot;
  /** The keys of the series that the legend has picked. None means all. */
  private picked = new Set<string>();

  constructor(zoom: Zoom) {
    this.plot = new Plot("Graph", zoom);
  }

  render({ answer: { question, series: all }, extremes }: Result): Child {
    const series = all.filter(({ floats }) => floats.length > 0);
    const times = stepTimes(question);
    const { common, distinct } = factorLabels(series.map(({ labels }) => labels));
    const byKey = (list: Series[]) => new Map(list.map((one) => [namelessKey(one), one]));
    const byMetric = new Map([...(extremes ?? [])].map(([name, both]) => [name, both.map(byKey)]));
    const entries = series.map((one, i): Entry => {
      const ofMetric = byMetric.get(one.labels[METRIC_NAME] ?? "") ?? [];
      const [least, greatest] = ofMetric.map((list) => list.get(namelessKey(one)));
      return {
        key: selectorText(Object.entries(one.labels)),
        name: () => labelList(distinct[i] ?? []),
        color: seriesColor(i),
        values: valuesAt(times, one),
        band: least && greatest && [valuesAt(times, least), valuesAt(times, greatest)],
        summary: summarize(one, least && greatest ? [least, greatest] : []),
      };
    });
    setDigits(entries);
    const linked = new Set(currentAddress().getAll("pick"));
    this.picked = new Set(entries.map(({ key }) => key).filter((key) => linked.has(key)));

    const toggles = new Map<Entry, HTMLElement>();
    const isDrawn = ({ key }: Entry) => this.picked.size === 0 || this.picked.has(key);
    const draw = () => {
      this.plot.draw(lineDrawing(drawnSpan(question), times, entries.filter(isDrawn)));
      for (const [entry, toggle] of toggles) toggle.ariaPressed = String(isDrawn(entry));
    };
    const toggleOf = (entry: Entry) => {
      const pick = (event: MouseEvent) => {
        this.pick(entry.key, event.shiftKey || event.ctrlKey || event.metaKey, entries);
        amend({ pick: [...this.picked] });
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
      ...SUMMARIES.map(summaryColumn),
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
