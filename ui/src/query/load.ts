// Asks the question that an address stands for, in the form that its display needs.

import { messageOf } from "../api/client";
import { type Answer, ask } from "../api/query";
import { storedSpan, storeStatus } from "../api/status";
import type { Address } from "../shell/address";
import type { Span } from "../text/time";
import { durationIn } from "../widgets/period";
import { isHistogram } from "./buckets";
import { automaticStep, rangeQuestion } from "./steps";

export const DISPLAYS = { graph: "Graph", table: "Table", heatmap: "Heat map" };
export type Display = keyof typeof DISPLAYS;

export const MOST_SERIES = 10_000;
const FIRST_LIMITS = { graph: 100, table: 1000, heatmap: 2000 };

export interface Result {
  address: Address;
  display: Display;
  answer: Answer;
  /** If the answer is empty and the store's samples all lie outside the period: where they are. */
  storedElsewhere?: Span;
}

export function chosenDisplay(address: Address): Display | undefined {
  return address.oneOf("show", Object.keys(DISPLAYS) as Display[]);
}

async function loadAs(display: Display, address: Address, span: Span, signal: AbortSignal) {
  const expr = address.get("expr");
  const question =
    display === "table"
      ? { expr, span, stepMs: 0 }
      : rangeQuestion(expr, span, durationIn(address, "step") ?? automaticStep(span));
  const limit = address.count("limit", FIRST_LIMITS[display], MOST_SERIES);
  return { address, display, answer: await ask(question, limit, signal) };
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
  // Only a hint depends on this.
  const stored = await storeStatus(signal).then(storedSpan, () => undefined);
  signal.throwIfAborted();
  const isElsewhere = stored && (stored[1] < span[0] || stored[0] > span[1]);
  return isElsewhere ? { ...result, storedElsewhere: stored } : result;
}
