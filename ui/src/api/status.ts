// The answers of the status routes, as docs/monitoring.md describes them.

import { HOUR, YEAR } from "../text/duration";
import type { Span } from "../text/time";
import { getData } from "./client";

export interface IngestPoint {
  time: number;
  samplesPerSecond: number;
  lateSamplesPerSecond: number;
  refusalsPerSecond: number;
  requestsPerSecond: number;
  refusedRequestsPerSecond: number;
  activeSeries: number;
}

export interface Refusal {
  time: number;
  firstTime: number;
  protocol: string;
  client: string;
  tenant: string;
  cause: string;
  wholeRequest: boolean;
  count: number;
  message: string;
}

export interface Partition {
  minTime: number;
  maxTime: number;
  bytes: number;
  series: number;
  samples: number;
  runs: number;
  removedSamples: number;
  removedBytes: number;
}

export interface StoreStatus {
  now: number;
  startTime: number;
  empty: boolean;
  writeUrl: string | null;
  activeSeries: number;
  ingest: {
    samples: number;
    lateSamples: number;
    samplesPerSecond: number;
    lateSamplesPerSecond: number;
    history: IngestPoint[];
  };
  refusals: Refusal[];
  unjoinedReplicaLabels: string[];
  head: {
    series: number;
    samples: number;
    bytes: number;
    minTime: number | null;
    maxTime: number | null;
  };
  partitions: Partition[];
  disk: {
    totalBytes: number;
    freeBytes: number;
    reserveBytes: number;
    blockBytes: number;
    logBytes: number;
    growthBytesPerDay: number | null;
    outlook: "unknown" | "filling" | "steady" | "full";
    daysUntilFull: number | null;
  };
  retention: { timeMs: number; bytes: number; rules: number };
  pendingDeletion: {
    deletionTime: number;
    minTime: number;
    maxTime: number;
    samples: number;
    bytes: number;
    metrics: string[];
    earlierRetention: string[];
  } | null;
  memory: { residentBytes: number; budgetBytes: number | null };
}

/** What a tenant gets in place of the store's status. */
export interface ScopeStatus {
  now: number;
  tenants: string[];
  refusals: Refusal[];
}

export interface TenantUsage {
  name: string;
  activeSeries: number;
  blockBytes: number;
  samples: number;
  limitedWrites: number;
  queries: number;
  querySeconds: number;
  limitedQueries: number;
}

export interface QueryRecord {
  id: number;
  path: string;
  query: string;
  client: string;
  tenant: string;
  time: number;
  durationSeconds: number;
  waitedSeconds: number;
  start: number | null;
  end: number | null;
  stepMs: number;
  outcome: string;
  error: string;
  samples: number;
  peakMemoryBytes: number;
}

export interface QueryActivity {
  slowThresholdSeconds: number;
  waiting: number;
  running: QueryRecord[];
  slow: QueryRecord[];
}

export interface Weight {
  series: number;
  previousSeries: number;
  bytes: number;
  previousBytes: number;
}

export interface Cardinality {
  total: Weight & { unflushedSeries: number; metrics: number; labels: number; values: number };
  metrics: (Weight & { name: string })[];
  labels: (Weight & { name: string; values: number; previousValues: number })[];
  values: (Weight & { name: string; value: string })[];
}

export function storeStatus(signal: AbortSignal): Promise<StoreStatus | ScopeStatus> {
  return getData("status/store", {}, signal);
}

export function isWholeStore(status: StoreStatus | ScopeStatus): status is StoreStatus {
  return !("tenants" in status);
}

export function tenantUsage(signal: AbortSignal): Promise<TenantUsage[]> {
  return getData("status/tenants", {}, signal);
}

export function queryActivity(signal: AbortSignal): Promise<QueryActivity> {
  return getData("status/queries", {}, signal);
}

/** From the oldest sample to the newest, if there is any. */
export function storedSpan({ partitions, head }: StoreStatus): Span | undefined {
  const times = [...partitions, head].flatMap((part) => [part.minTime ?? [], part.maxTime ?? []]);
  const known = times.flat();
  return known.length > 0 ? [Math.min(...known), Math.max(...known)] : undefined;
}

/** Nearly the longest range that the server takes. */
export const ALL_TIME: Span = [-100 * YEAR, 150 * YEAR];

/** Where to look for samples. A tenant is not told what times the store holds. */
export function likelySpan(status: StoreStatus | ScopeStatus): Span | undefined {
  if (!isWholeStore(status)) return [status.now - 20 * YEAR, status.now + HOUR];
  const stored = storedSpan(status);
  const within = (time: number) => Math.min(Math.max(time, ALL_TIME[0]), ALL_TIME[1]);
  return stored && [within(stored[0]), within(stored[1])];
}
