// The query that a metric opens with. It follows the metric's type, and the times of its samples.

import type { Changes } from "../shell/address";
import { formatDuration } from "../text/duration";
import { METRIC_NAME, selectorText } from "../text/labels";
import type { Span } from "../text/time";
import { spanChanges } from "../widgets/period";
import { automaticStep, LOOKBACK, roundDuration } from "./steps";
import { lifetime, sampledPart, sampleInterval } from "./whereabouts";

/** A window holds this many samples, so that its rate outlasts a missed scrape. */
const SAMPLES_IN_WINDOW = 4;

/** What only ever rises says little until it is a rate. A name counts only without a type. */
function rises(name: string, type: string): boolean {
  if (type === "") return /_(bucket|total)$/.test(name);
  return type === "summary" ? /_(count|sum)$/.test(name) : ["counter", "histogram"].includes(type);
}

/** `sampled` is a part of `span` that has samples. */
async function rateOf(selector: string, span: Span, sampled: Span, signal: AbortSignal) {
  const interval = (await sampleInterval(selector, sampled[1], signal)) ?? 0;
  // A scrape that is a little late must not make the window the next size up.
  const least = Math.max(0.95 * SAMPLES_IN_WINDOW * interval, automaticStep(span), LOOKBACK);
  return `rate(${selector}[${formatDuration(roundDuration(least))}])`;
}

/** The expression, and another period if the metric has no sample in `span`. */
export async function firstQuery(name: string, type: string, span: Span, signal: AbortSignal) {
  const selector = selectorText([[METRIC_NAME, name]]);
  const here = await sampledPart(selector, span, signal);
  const elsewhere = here ? undefined : await lifetime(selector, signal);
  const shown = elsewhere ?? span;
  const value = rises(name, type) ? await rateOf(selector, shown, here ?? shown, signal) : selector;
  const isBucket = name.endsWith("_bucket") && ["", "histogram", "gaugehistogram"].includes(type);
  const expr = isBucket ? `sum by (le) (${value})` : value;
  return { expr, ...(elsewhere && { ...spanChanges(elsewhere), step: "" }) } satisfies Changes;
}
