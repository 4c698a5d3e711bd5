// When the series of a selector have samples. The lookup routes cannot tell: they read only indexes.

import { ask } from "../api/query";
import { ALL_TIME, likelySpan, storeStatus } from "../api/status";
import { DAY, HOUR, MINUTE, SECOND } from "../text/duration";
import type { Span } from "../text/time";
import { selectorsIn } from "./selectors";
import { automaticStep, LOOKBACK, rangeQuestion } from "./steps";

function lengthOf([start, end]: Span): number {
  return end - start;
}

function isSmallPart(part: Span, whole: Span): boolean {
  return 8 * lengthOf(part) <= lengthOf(whole);
}

/** From the first step inside `span` that has a sample to the last. */
export async function sampledPart(selector: string, span: Span, signal: AbortSignal) {
  const stepMs = automaticStep(span);
  const expr = `group(last_over_time(${selector}[${stepMs}ms]))`;
  const { series } = await ask(rangeQuestion(expr, span, stepMs), undefined, signal);
  const [first, last] = [series[0]?.floats[0], series[0]?.floats.at(-1)];
  return first && last && ([first[0] - stepMs, last[0]] satisfies Span);
}

/** As `sampledPart`, but to within a few hundredths of the result's length. */
async function lifetimeIn(selector: string, span: Span, signal: AbortSignal) {
  for (let searched = span; ;) {
    const found = await sampledPart(selector, searched, signal);
    if (!found) return undefined;
    if (lengthOf(found) < 15 * MINUTE) return [found[1] - 15 * MINUTE, found[1]] satisfies Span;
    if (!isSmallPart(found, searched)) return found;
    searched = found;
  }
}

/** Over all time. The first search misses the files of --arrow.path, and a tenant's oldest data. */
export async function lifetime(selector: string, signal: AbortSignal): Promise<Span | undefined> {
  const likely = likelySpan(await storeStatus(signal));
  const found = likely && (await lifetimeIn(selector, likely, signal));
  return found ?? lifetimeIn(selector, ALL_TIME, signal);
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
  | { cause: "other times"; selector: string; lifetime: Span }
  /** Of an instant query: the last sample before it is too old. */
  | { cause: "earlier"; time: number }
  /** A selector has samples in so small a part of the period that the steps may pass over it. */
  | { cause: "brief"; lifetime: Span }
  /** Its selectors have samples, of which it makes nothing. */
  | { cause: "no value" };

export async function explainAbsence(
  expr: string,
  span: Span,
  signal: AbortSignal,
): Promise<Absence> {
  let missing = 0;
  let brief: Span | undefined;
  const selectors = await selectorsIn(expr, signal);
  for (const selector of selectors) {
    const here = await sampledPart(selector, span, signal);
    if (here && isSmallPart(here, span) && lengthOf(span) > DAY) {
      brief ??= await lifetimeIn(selector, here, signal);
    }
    if (here) continue;
    const found = await lifetime(selector, signal);
    if (found) return { cause: "other times", selector, lifetime: found };
    missing++;
  }
  if (brief) return { cause: "brief", lifetime: brief };
  return { cause: missing > 0 && missing === selectors.length ? "no series" : "no value" };
}

/** To the second, if there is one in `span`. Each search ends on a step, so it sees nothing later. */
async function lastSampleTime(
  selector: string,
  span: Span,
  signal: AbortSignal,
): Promise<number | undefined> {
  const stepMs = automaticStep(span);
  const lastStep = Math.floor(span[1] / stepMs) * stepMs;
  const hasRest = stepMs > SECOND && lastStep < span[1];
  const inRest = hasRest ? await lastSampleTime(selector, [lastStep, span[1]], signal) : undefined;
  if (inRest !== undefined) return inRest;
  const found = (await sampledPart(selector, [span[0], lastStep], signal))?.[1];
  if (found === undefined || stepMs <= SECOND) return found;
  return lastSampleTime(selector, [found - stepMs, found], signal);
}

/** For an instant query. */
export async function explainAbsenceAtEnd(
  expr: string,
  [, end]: Span,
  signal: AbortSignal,
): Promise<Absence> {
  const absence = await explainAbsence(expr, [end - LOOKBACK, end], signal);
  if (absence.cause !== "other times" || absence.lifetime[0] >= end) return absence;
  const [first, last] = absence.lifetime;
  const time = await lastSampleTime(absence.selector, [first, Math.min(last, end)], signal);
  return time === undefined ? absence : { cause: "earlier", time };
}
