// Shows a result, and says what it leaves out.

import type { Zoom } from "../charts/plot";
import type { Changes } from "../shell/address";
import { formatDuration, formatElapsed } from "../text/duration";
import { formatCount } from "../text/numbers";
import { formatSecond, formatTime } from "../text/time";
import { type Child, h, notice, placeholder } from "../widgets/dom";
import { spanChanges } from "../widgets/period";
import { isHistogram } from "./buckets";
import { Graph } from "./graph";
import { HeatMap } from "./heat_map";
import { MOST_SERIES, type Result } from "./load";
import { valueTable } from "./value_table";

const BARE_SELECTOR = /^\s*[a-zA-Z_:][\w:]*\s*(\{[^}]*\})?\s*$/;

function link({ address }: Result, changes: Changes, text: string): HTMLElement {
  return h("a", { href: address.with(changes).href }, text);
}

function truncationNotice(result: Result): HTMLElement {
  const shown = result.answer.series.length;
  const more = Math.min(10 * shown, MOST_SERIES);
  return notice(
    "warning",
    result.display === "heatmap"
      ? `There are over ${formatCount(shown)} series to add up. Let the query do that, with sum. `
      : `These are only the first ${formatCount(shown)} series. A download has them all. `,
    more > shown && link(result, { limit: String(more) }, `Load up to ${formatCount(more)}`),
  );
}

function emptyResult(result: Result): HTMLElement {
  const stored = result.storedElsewhere;
  if (!stored) {
    return placeholder(
      `No series match ${result.display === "table" ? "at this time" : "in this period"}.`,
    );
  }
  const [start, end] = stored.map(formatSecond);
  return placeholder(
    `No series match. The store's samples are from ${start ?? ""} to ${end ?? ""}. `,
    link(result, { ...spanChanges(stored), step: "" }, "Show that period"),
  );
}

export function summaryText({ answer }: Result): string {
  const { question, series, truncated, type, elapsedMs } = answer;
  const count = `${formatCount(series.length)}${truncated ? "+" : ""} series`;
  return [
    type === "matrix" || type === "vector" ? count : `A ${type}`,
    question.stepMs > 0
      ? `every ${formatDuration(question.stepMs)}`
      : `at ${formatTime(question.span[1])}`,
    formatElapsed(elapsedMs),
  ].join(" · ");
}

export class ResultPane {
  private readonly graph: Graph;
  private readonly heatMap: HeatMap;

  constructor(zoom: Zoom) {
    this.graph = new Graph(zoom);
    this.heatMap = new HeatMap(zoom);
  }

  render(result: Result): Child {
    const { series, truncated, warnings, infos } = result.answer;
    return [
      warnings.map((text) => notice("warning", text)),
      infos.map((text) => notice("info", text)),
      truncated && truncationNotice(result),
      series.length === 0 ? emptyResult(result) : this.body(result),
    ];
  }

  private body(result: Result): Child {
    if (result.display === "table") return valueTable(result.answer);
    return result.display === "graph" ? this.graphBody(result) : this.heatMapBody(result);
  }

  private graphBody(result: Result): Child {
    const { series } = result.answer;
    return [
      series.some(({ histograms }) => histograms.length > 0) &&
        notice(
          "info",
          "A line cannot show a native histogram. ",
          link(result, { show: "heatmap" }, "Show the heat map"),
        ),
      series.some(({ floats }) => floats.length > 0) && this.graph.render(result.answer),
    ];
  }

  private heatMapBody(result: Result): Child {
    const { series, truncated, question } = result.answer;
    // The sum of a part would look like the whole.
    if (truncated) return null;
    const others = series.filter((one) => !isHistogram(one)).length;
    if (others === series.length) {
      return placeholder(
        "A heat map needs native histograms, or series with an le label. ",
        link(result, { show: "" }, "Show the graph"),
      );
    }
    const rate = `rate(${question.expr.trim()}[${formatDuration(Math.max(question.stepMs, 300_000))}])`;
    return [
      others > 0 && notice("info", `${formatCount(others)} of the series are not histograms.`),
      BARE_SELECTOR.test(question.expr) &&
        notice(
          "info",
          "Most histograms count from the start of their process. ",
          link(result, { expr: rate }, "Show the rate"),
        ),
      this.heatMap.render(result.answer),
    ];
  }
}
