// Shows a result, and says what it leaves out.

import type { Zoom } from "../charts/plot";
import { type Changes, currentAddress } from "../shell/address";
import { formatDuration, formatElapsed } from "../text/duration";
import { formatCount } from "../text/numbers";
import { formatSecond, formatTime, isoTime } from "../text/time";
import { type Child, h, notice, placeholder } from "../widgets/dom";
import { spanChanges } from "../widgets/period";
import { isHistogram } from "./buckets";
import { MOST_METRICS } from "./extremes";
import { Graph } from "./graph";
import { HeatMap } from "./heat_map";
import { MOST_SERIES, type Result } from "./load";
import { hasWindow, isPlainSelector, withWindowsOf } from "./selectors";
import { LOOKBACK } from "./steps";
import { valueTable } from "./value_table";

function link(changes: Changes, text: string): HTMLElement {
  return h("a", { href: currentAddress().with(changes).href }, text);
}

function truncationNotice(result: Result): HTMLElement {
  const shown = result.answer.series.length;
  const more = Math.min(10 * shown, MOST_SERIES);
  return notice(
    "warning",
    result.display === "heatmap"
      ? `There are over ${formatCount(shown)} series to add up. Let the query do that, with sum. `
      : `These are only the first ${formatCount(shown)} series. A download has them all. `,
    more > shown && link({ limit: String(more) }, `Load up to ${formatCount(more)}`),
  );
}

/** A window that is shorter than the step leaves most samples unseen. */
function shortWindowNotice({ address, answer }: Result): Child {
  const expr = address.get("expr");
  const step = formatDuration(answer.question.stepMs);
  const widened = withWindowsOf(expr, answer.question.stepMs);
  return (
    widened !== expr &&
    notice(
      "info",
      `The steps are ${step} apart, and a shorter window skips what lies between them. `,
      link({ expr: widened }, `Widen it to ${step}`),
    )
  );
}

function emptyResult({ absence, address, display }: Result): HTMLElement {
  const when = display === "table" ? "at this time" : "in this period";
  switch (absence?.cause) {
    case undefined:
      return placeholder(`The query has no result ${when}.`);
    case "no series":
      return placeholder("No series match, at any time.");
    case "no value":
      return placeholder(
        `The series have samples, but the query makes no value of them ${when}.`,
        hasWindow(address.get("expr")) &&
          " A window may be too short: a rate needs two samples in it.",
      );
    case "earlier":
      return placeholder(
        `There are no samples ${when}. The last one before it is from ${formatSecond(absence.time)}. `,
        link({ end: isoTime(absence.time) }, "Show that time"),
      );
    case "brief":
    case "other times": {
      const [start = "", end = ""] = absence.lifetime.map(formatSecond);
      const show = display === "table" ? "" : currentAddress().get("show");
      return placeholder(
        absence.cause === "brief"
          ? "No step has a value. The samples of this period all lie"
          : `There are no samples ${when}, but there are`,
        ` between ${start} and ${end}. `,
        link({ ...spanChanges(absence.lifetime), step: "", show }, "Show that period"),
      );
    }
  }
}

export function summary({ address, answer }: Result): Child {
  const { question, series, truncated, type, elapsedMs } = answer;
  const count = `${formatCount(series.length)}${truncated ? "+" : ""} series`;
  return [
    type === "matrix" || type === "vector" ? count : `A ${type}`,
    question.stepMs > 0
      ? `every ${formatDuration(question.stepMs)}`
      : `at ${formatTime(question.span[1])}`,
    // The view does not follow the clock.
    question.stepMs > 0 && !address.get("end") && `as of ${formatSecond(answer.askedAt)}`,
    formatElapsed(elapsedMs),
  ]
    .filter((part) => part !== false)
    .map((part, i) => [i > 0 && " · ", h("span", {}, part)]);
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
      series.length > 0 && shortWindowNotice(result),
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
          link({ show: "heatmap" }, "Show the heat map"),
        ),
      result.extremes?.size === 0 &&
        notice(
          "info",
          `With over ${MOST_METRICS} metrics, only the last sample of each step is drawn, so a spike can be missed.`,
        ),
      series.some(({ floats }) => floats.length > 0) && this.graph.render(result),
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
        link({ show: "" }, "Show the graph"),
      );
    }
    const expr = result.address.get("expr").trim();
    const rate = `rate(${expr}[${formatDuration(Math.max(question.stepMs, LOOKBACK))}])`;
    return [
      others > 0 && notice("info", `${formatCount(others)} of the series are not histograms.`),
      isPlainSelector(expr) &&
        notice(
          "info",
          "Most histograms count from the start of their process. ",
          link({ expr: rate }, "Show the rate"),
        ),
      this.heatMap.render(result.answer),
    ];
  }
}
