// The times at which a range query is evaluated.

import type { Question } from "../api/query";
import { DAY, parseDuration } from "../text/duration";
import type { Span } from "../text/time";

const MOST_STEPS = 400;
const ROUND_STEPS = "1s 2s 5s 10s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h"
  .split(" ")
  .flatMap((text) => parseDuration(text) ?? []);

export function automaticStep([start, end]: Span): number {
  const least = (end - start) / MOST_STEPS;
  return ROUND_STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
}

/** The last step is at the span's end, so that the newest samples show. */
export function rangeQuestion(expr: string, [start, end]: Span, stepMs: number): Question {
  return { expr, span: [end - Math.floor((end - start) / stepMs) * stepMs, end], stepMs };
}

export function stepTimes({ span: [start, end], stepMs }: Question): number[] {
  return Array.from({ length: (end - start) / stepMs + 1 }, (_, i) => start + i * stepMs);
}

/** What a chart shows, which needs a width even for one step. */
export function drawnSpan({ span: [start, end], stepMs }: Question): Span {
  return [Math.min(start, end - stepMs), end];
}
