// Asks the question that an address stands for, in the form that its display needs.

import { messageOf } from "../api/client";
import { type Answer, ask, type Question } from "../api/query";
import type { Address } from "../shell/address";
import { formatDuration, SECOND } from "../text/duration";
import type { Span } from "../text/time";
import { durationIn } from "../widgets/period";
import { isHistogram } from "./buckets";
import { type Extremes, extremesByMetric, extremesOf, metricNames } from "./extremes";
import { hasWindow, isPlainSelector, selectorsIn } from "./selectors";
import { automaticStep, LOOKBACK, rangeQuestion, withoutFutureStep } from "./steps";
import { type Absence, explainAbsence, explainAbsenceAtEnd } from "./whereabouts";

export const DISPLAYS = { graph: "Graph", table: "Table", heatmap: "Heat map" };
export type Display = keyof typeof DISPLAYS;

export const MOST_SERIES = 10_000;
const FIRST_LIMITS = { graph: 100, table: 1000, heatmap: 2000 };
/** A longer step skips samples at the usual scrape intervals. */
const LONGEST_EXACT_STEP = 15 * SECOND;

export interface Result {
  address: Address;
  display: Display;
  answer: Answer;
  /** Of a plain selector whose steps skip samples, by metric. Empty if there are too many. */
  extremes?: Map<string, Extremes>;
  /** If the answer is empty, and the cause could be found. */
  absence?: Absence;
}

export function chosenDisplay(address: Address): Display | undefined {
  return address.oneOf("show", Object.keys(DISPLAYS) as Display[]);
}

function questionOf(display: Display, address: Address, span: Span): Question {
  const expr = address.get("expr");
  if (display === "table") return { expr, span, stepMs: 0 };
  const stepMs = durationIn(address, "step") ?? automaticStep(span);
  const question = rangeQuestion(expr, span, stepMs);
  if (!isPlainSelector(expr)) return hasWindow(expr) ? withoutFutureStep(question) : question;
  if (stepMs < LOOKBACK) return question;
  // Unlike a selector, this also shows a series that began and went stale between two steps.
  return { ...question, expr: `last_over_time(${expr}[${formatDuration(stepMs)}])` };
}

async function askWithExtremes(
  selector: string,
  question: Question,
  limit: number,
  signal: AbortSignal,
) {
  if (selector.trim().startsWith("{")) {
    const answer = await ask(question, limit, signal);
    return { answer, extremes: await extremesByMetric(selector, answer, limit, signal) };
  }
  const [answer, extremes] = await Promise.all([
    ask(question, limit, signal),
    extremesOf(selector, question, limit, signal),
  ]);
  return { answer, extremes: new Map(metricNames(answer).map((name) => [name, extremes])) };
}

async function loadAs(
  display: Display,
  address: Address,
  span: Span,
  signal: AbortSignal,
): Promise<Result> {
  const question = questionOf(display, address, span);
  const limit = address.count("limit", FIRST_LIMITS[display], MOST_SERIES);
  const expr = address.get("expr");
  const skipsSamples = question.stepMs > LONGEST_EXACT_STEP && isPlainSelector(expr);
  try {
    return skipsSamples && display === "graph"
      ? { address, display, ...(await askWithExtremes(expr, question, limit, signal)) }
      : { address, display, answer: await ask(question, limit, signal) };
  } catch (error) {
    // A syntax error must give its place in the reader's text, and not in ours around it.
    if (skipsSamples) await selectorsIn(expr, signal);
    throw error;
  }
}

/** A range vector or a string has no graph, and histograms look best as a heat map. */
async function loadBestDisplay(address: Address, span: Span, signal: AbortSignal): Promise<Result> {
  let result: Result;
  try {
    result = await loadAs("graph", address, span, signal);
  } catch (error) {
    if (!messageOf(error).includes("for range query, must be")) throw error;
    return loadAs("table", address, span, signal);
  }
  const { series, truncated } = result.answer;
  if (series.length === 0 || !series.every(isHistogram)) return result;
  const isOneClassicBucket = series.every(({ labels }) => labels.le === series[0]?.labels.le);
  if (isOneClassicBucket && series.some(({ floats }) => floats.length > 0)) return result;
  return truncated ? loadAs("heatmap", address, span, signal) : { ...result, display: "heatmap" };
}

export async function load(address: Address, span: Span, signal: AbortSignal): Promise<Result> {
  const display = chosenDisplay(address);
  const result = await (display
    ? loadAs(display, address, span, signal)
    : loadBestDisplay(address, span, signal));
  if (result.answer.series.length > 0) return result;
  const explain = result.display === "table" ? explainAbsenceAtEnd : explainAbsence;
  // Only a hint depends on this.
  const absence = await explain(address.get("expr"), span, signal).catch(() => undefined);
  signal.throwIfAborted();
  return { ...result, absence };
}
