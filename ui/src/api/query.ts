// PromQL queries. Outside this file, all times are in milliseconds.

import type { Labels } from "../text/labels";
import type { Span } from "../text/time";
import { type Parameters, post, postForFile } from "./client";

export interface Question {
  expr: string;
  /** An instant query is for the end. */
  span: Span;
  /** 0 for an instant query. */
  stepMs: number;
  /** How far a selector looks back from a step, if not as far as the server does by default. */
  lookbackMs?: number;
}

/** Numbers stay as the server spells them, which is exact. */
export interface Histogram {
  count: string;
  sum: string;
  buckets?: [rule: number, lower: string, upper: string, count: string][];
}

export type Point<Value> = [time: number, value: Value];

export interface Series {
  labels: Labels;
  floats: Point<string>[];
  histograms: Point<Histogram>[];
}

export interface Answer {
  question: Question;
  type: "matrix" | "vector" | "scalar" | "string";
  series: Series[];
  /** There are more series than the limit let through. */
  truncated: boolean;
  warnings: string[];
  infos: string[];
  askedAt: number;
  elapsedMs: number;
}

interface SeriesJson {
  metric: Labels;
  value?: Point<string>;
  values?: Point<string>[];
  histogram?: Point<Histogram>;
  histograms?: Point<Histogram>[];
}

type ResultJson =
  | { resultType: "matrix" | "vector"; result: SeriesJson[] }
  | { resultType: "scalar" | "string"; result: Point<string> };

const TRUNCATION_WARNING = "results truncated due to limit";

export function parseValue(text: string): number {
  return Number(text.replace("Inf", "Infinity"));
}

function request(question: Question, more: Parameters): [string, Parameters] {
  const { expr, span, stepMs, lookbackMs } = question;
  const lookback = { lookback_delta: lookbackMs && `${lookbackMs}ms` };
  const [start, end] = span.map((time) => time / 1000);
  return stepMs === 0
    ? ["query", { query: expr, time: end, ...more }]
    : ["query_range", { query: expr, start, end, step: `${stepMs}ms`, ...lookback, ...more }];
}

function points<Value>(one?: Point<Value>, many?: Point<Value>[]): Point<Value>[] {
  return (one ? [one] : (many ?? [])).map(([time, value]) => [Math.round(time * 1000), value]);
}

function seriesList({ resultType, result }: ResultJson): SeriesJson[] {
  if (resultType === "scalar" || resultType === "string") return [{ metric: {}, value: result }];
  return result as SeriesJson[];
}

function seriesOf(json: SeriesJson): Series {
  return {
    labels: json.metric,
    floats: points(json.value, json.values),
    histograms: points(json.histogram, json.histograms),
  };
}

export async function ask(question: Question, limit?: number, signal?: AbortSignal) {
  const askedAt = Date.now();
  const began = performance.now();
  const reply = await post<ResultJson>(...request(question, { limit }), signal);
  const { data, warnings = [], infos = [] } = reply;
  return {
    question,
    type: data.resultType,
    series: seriesList(data).map(seriesOf),
    truncated: warnings.includes(TRUNCATION_WARNING),
    warnings: warnings.filter((warning) => warning !== TRUNCATION_WARNING),
    infos,
    askedAt,
    elapsedMs: performance.now() - began,
  } satisfies Answer;
}

export function askForArrow(question: Question): Promise<Blob> {
  return postForFile(...request(question, { format: "arrow-file" }));
}
