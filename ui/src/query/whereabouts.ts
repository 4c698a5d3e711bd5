// When the series of a selector have samples. The lookup routes cannot tell: they read only indexes.

import { ask } from "../api/query";
import { isWholeStore, storedSpan, storeStatus } from "../api/status";
import { DAY, HOUR, MINUTE, YEAR } from "../text/duration";
import type { Span } from "../text/time";
import { selectorsIn } from "./selectors";
import { automaticStep, rangeQuestion } from "./steps";

/** From the first step inside `span` that has a sample to the last. */
export async function sampledPart(selector: string, span: Span, signal: AbortSignal) {
  const stepMs = automaticStep(span);
  const expr = `group(last_over_time(${selector}[${stepMs}ms]))`;
  const { series } = await ask(rangeQuestion(expr, span, stepMs), undefined, signal);
  const [first, last] = [series[0]?.floats[0], series[0]?.floats.at(-1)];
  return first && last && ([first[0] - stepMs, last[0]] satisfies Span);
}

/** Over all that is stored, to within a few hundredths of the result's length. */
export async function lifetime(selector: string, signal: AbortSignal): Promise<Span | undefined> {
  const status = await storeStatus(signal);
  // A tenant is not told what times the store holds.
  const stored: Span | undefined = isWholeStore(status)
    ? storedSpan(status)
    : [status.now - 20 * YEAR, status.now + HOUR];
  if (!stored) return undefined;
  // A garbage timestamp must not make a range that the server refuses.
  let searched: Span = [Math.max(stored[0], -100 * YEAR), Math.min(stored[1], 150 * YEAR)];
  for (;;) {
    const found = await sampledPart(selector, searched, signal);
    if (!found) return undefined;
    const length = found[1] - found[0];
    if (length < 15 * MINUTE) return [found[1] - 15 * MINUTE, found[1]];
    if (8 * length > searched[1] - searched[0]) return found;
    searched = found;
  }
}

/** The usual time between the samples of one series, shortly before `end`. */
export async function sampleInterval(selector: string, end: number, signal: AbortSignal) {
  for (const windowMs of [15 * MINUTE, 6 * HOUR, 7 * DAY, 180 * DAY]) {
    const question = { expr: `${selector}[${windowMs}ms]`, span: [end, end] as Span, stepMs: 0 };
    const [one] = (await ask(question, 1, signal)).series;
    const times = [...(one?.floats ?? []), ...(one?.histograms ?? [])].map(([time]) => time);
    const gaps = times.slice(1).map((time, i) => Math.abs(time - (times[i] ?? 0)));
    if (gaps.length >= 2) return gaps.sort((a, b) => a - b)[(gaps.length - 1) >> 1];
  }
  return undefined;
}

/** Why an expression has no result. */
export type Absence =
  | { cause: "no series" }
  | { cause: "other times"; lifetime: Span }
  /** Its selectors have samples, of which it makes nothing. */
  | { cause: "no value" };

export async function explainAbsence(
  expr: string,
  span: Span,
  signal: AbortSignal,
): Promise<Absence> {
  let missing = 0;
  const selectors = await selectorsIn(expr, signal);
  for (const selector of selectors) {
    if (await sampledPart(selector, span, signal)) continue;
    const found = await lifetime(selector, signal);
    if (found) return { cause: "other times", lifetime: found };
    missing++;
  }
  return { cause: missing > 0 && missing === selectors.length ? "no series" : "no value" };
}
