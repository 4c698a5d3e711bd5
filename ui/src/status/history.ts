// The charts of the last quarter of an hour.

import type { IngestPoint, StoreStatus } from "../api/status";
import { type Line, lineDrawing } from "../charts/lines";
import type { Drawing } from "../charts/plot";
import { MINUTE } from "../text/duration";

type Trace = [name: string, color: string, field: keyof IngestPoint];

export const SAMPLE_TRACES: Trace[] = [
  ["Stored", "var(--series-0)", "samplesPerSecond"],
  ["Late", "var(--series-2)", "lateSamplesPerSecond"],
  ["Refused", "var(--error)", "refusalsPerSecond"],
];

/** Nobody knows how many samples were in a request that was refused unread. */
export const REQUEST_TRACES: Trace[] = [
  ["Taken", "var(--series-0)", "requestsPerSecond"],
  ["Refused whole", "var(--error)", "refusedRequestsPerSecond"],
];

function historyDrawing({ now, ingest }: StoreStatus, lines: Line[]): Drawing {
  const times = ingest.history.map(({ time }) => time);
  return lineDrawing([now - 15 * MINUTE, now], times, lines, true);
}

/** All traces but the first have a line only while they are not zero. */
export function ratesDrawing(store: StoreStatus, traces: Trace[]): Drawing {
  const lines = traces.map(([name, color, field]) => ({
    name: () => name,
    color,
    values: store.ingest.history.map((point) => point[field]),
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
