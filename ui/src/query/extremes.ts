// The least and the greatest sample of each step, for the series of a plain selector.

import { type Answer, ask, type Question, type Series } from "../api/query";
import { formatDuration } from "../text/duration";
import { METRIC_NAME, quote } from "../text/labels";

/** Without a metric's name, which a function of a window drops. */
export type Extremes = [least: Series[], greatest: Series[]];

/** Each costs two queries. */
export const MOST_METRICS = 10;

export function extremesOf(
  selector: string,
  question: Question,
  limit: number,
  signal: AbortSignal,
): Promise<Extremes> {
  const extreme = async (name: string) => {
    const expr = `${name}_over_time(${selector}[${formatDuration(question.stepMs)}])`;
    return (await ask({ ...question, expr }, limit, signal)).series;
  };
  return Promise.all([extreme("min"), extreme("max")]);
}

export function metricNames({ series }: Answer): string[] {
  return [...new Set(series.map(({ labels }) => labels[METRIC_NAME] ?? ""))];
}

/** For a selector in braces. Without their names, the series of two metrics could be the same. */
export async function extremesByMetric(
  selector: string,
  answer: Answer,
  limit: number,
  signal: AbortSignal,
) {
  const names = metricNames(answer);
  const ofMetric = async (name: string) => {
    const narrowed = selector.replace("{", () => `{${METRIC_NAME}=${quote(name)}, `);
    return [name, await extremesOf(narrowed, answer.question, limit, signal)] as const;
  };
  return new Map(names.length > MOST_METRICS ? [] : await Promise.all(names.map(ofMetric)));
}
