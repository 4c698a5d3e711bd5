// Asks the question that an address stands for, in the form that its display needs.

import { messageOf } from "../api/client";
import { type Answer, ask, type Question, type Series } from "../api/query";
import type { Address } from "../shell/address";
import { formatDuration, SECOND } from "../text/duration";
import type { Span } from "../text/time";
import { durationIn } from "../widgets/period";
import { isHistogram } from "./buckets";
import { isPlainSelector } from "./selectors";
import { automaticStep, LOOKBACK, rangeQuestion, withoutFutureStep } from "./steps";
import { type Absence, explainAbsence } from "./whereabouts";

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
  /** Of a plain selector: the least and the greatest sample of each step, without a metric name. */
  extremes?: [least: Series[], greatest: Series[]];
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
  if (!isPlainSelector(expr)) return expr.includes("[") ? withoutFutureStep(question) : question;
  if (stepMs < LOOKBACK) return question;
  // Unlike a selector, this also shows a series that began and went stale between two steps.
  return { ...question, expr: `last_over_time(${expr}[${formatDuration(stepMs)}])` };
}

async function loadAs(display: Display, address: Address, span: Span, signal: AbortSignal) {
  const question = questionOf(display, address, span);
  const limit = address.count("limit", FIRST_LIMITS[display], MOST_SERIES);
  const expr = address.get("expr");
  const extreme = async (name: string) => {
    const perStep = `${name}_over_time(${expr}[${formatDuration(question.stepMs)}])`;
    return (await ask({ ...question, expr: perStep }, limit, signal)).series;
  };
  const skipsSamples = question.stepMs > LONGEST_EXACT_STEP && isPlainSelector(expr);
  const [answer, extremes] = await Promise.all([
    ask(question, limit, signal),
    display === "graph" && skipsSamples ? Promise.all([extreme("min"), extreme("max")]) : undefined,
  ]);
  return { address, display, answer, extremes };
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
  const seen: Span = result.display === "table" ? [span[1] - LOOKBACK, span[1]] : span;
  // Only a hint depends on this.
  const absence = await explainAbsence(address.get("expr"), seen, signal).catch(() => undefined);
  signal.throwIfAborted();
  return { ...result, absence };
}
