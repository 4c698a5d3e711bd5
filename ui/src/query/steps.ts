// The times at which a range query is evaluated.

import type { Question } from "../api/query";
import { DAY, MINUTE, parseDuration } from "../text/duration";
import type { Span } from "../text/time";

const MOST_STEPS = 400;
const ROUND_STEPS = "1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h"
  .split(" ")
  .flatMap((text) => parseDuration(text) ?? []);

/** Prometheus's default, and the shortest window that the web UI writes. */
export const LOOKBACK = 5 * MINUTE;

export function roundDuration(leastMs: number): number {
  return ROUND_STEPS.find((step) => step >= leastMs) ?? Math.ceil(leastMs / DAY) * DAY;
}

export function automaticStep([start, end]: Span): number {
  return roundDuration((end - start) / MOST_STEPS);
}

/**
 * Steps lie on multiples of their length, so that summaries and the result cache serve them. Each
 * sees all that came since the one before, so the last may lie after the span.
 */
export function rangeQuestion(expr: string, [start, end]: Span, stepMs: number): Question {
  const stepAfter = (time: number) => Math.ceil(time / stepMs) * stepMs;
  const lookbackMs = stepMs > LOOKBACK ? stepMs : undefined;
  return { expr, span: [stepAfter(start), stepAfter(end)], stepMs, lookbackMs };
}

/** A window that reaches into the future is partly empty, and its rate would look like a fall. */
export function withoutFutureStep(question: Question): Question {
  const [first, last] = question.span;
  const isUnfinished = first < last && last > Date.now() && last - question.stepMs <= Date.now();
  return isUnfinished ? { ...question, span: [first, last - question.stepMs] } : question;
}

export function stepTimes({ span: [start, end], stepMs }: Question): number[] {
  return Array.from({ length: (end - start) / stepMs + 1 }, (_, i) => start + i * stepMs);
}

/** What a chart shows, which needs a width even for one step. */
export function drawnSpan({ span: [start, end], stepMs }: Question): Span {
  return [Math.min(start, end - stepMs), end];
}
