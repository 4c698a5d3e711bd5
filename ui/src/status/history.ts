// The charts of the last quarter of an hour.

import type { IngestPoint, StoreStatus } from "../api/status";
import { type Line, lineDrawing } from "../charts/lines";
import type { Drawing } from "../charts/plot";
import { MINUTE } from "../text/duration";

export const RATE_TRACES: [name: string, color: string, field: keyof IngestPoint][] = [
  ["Stored", "var(--series-0)", "samplesPerSecond"],
  ["Late", "var(--series-2)", "lateSamplesPerSecond"],
  ["Refused", "var(--error)", "refusalsPerSecond"],
];

function historyDrawing({ now, ingest }: StoreStatus, lines: Line[]): Drawing {
  const times = ingest.history.map(({ time }) => time);
  return lineDrawing([now - 15 * MINUTE, now], times, lines, true);
}

/** Samples come in a burst for each scrape, so the points themselves would be a saw. */
function meansOverMinute(history: IngestPoint[], field: keyof IngestPoint): number[] {
  const slack = 2000; // The points are not exactly five seconds apart.
  return history.map(({ time }) => {
    const minute = history.filter((one) => one.time <= time && time - one.time < MINUTE - slack);
    return minute.reduce((sum, point) => sum + point[field], 0) / minute.length;
  });
}

/** Late and refused samples have a line only while there are some. */
export function ratesDrawing(store: StoreStatus): Drawing {
  const lines = RATE_TRACES.map(([name, color, field]) => ({
    name: () => name,
    color,
    values: meansOverMinute(store.ingest.history, field),
  }));
  return historyDrawing(
    store,
    lines.filter(({ values }, i) => i === 0 || values.some((value) => value > 0)),
  );
}

export function seriesDrawing(store: StoreStatus): Drawing {
  const values = store.ingest.history.map(({ activeSeries }) => activeSeries);
  return historyDrawing(store, [{ name: () => "Active", color: "var(--series-0)", values }]);
}
