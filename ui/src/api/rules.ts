// The answer of /api/v1/rules, as one list of rules. Outside this file, times are in milliseconds.

import { SECOND } from "../text/duration";
import type { Labels } from "../text/labels";
import { getData, type Parameters } from "./client";
import { storeStatus } from "./status";

export interface Alert {
  labels: Labels;
  annotations: Labels;
  state: "pending" | "firing";
  activeAt: string;
  keepFiringSince?: string;
  value: string;
}

interface RuleJson {
  type: "alerting" | "recording";
  name: string;
  query: string;
  labels?: Labels;
  health: "ok" | "err" | "unknown";
  lastError?: string;
  evaluationTime: number;
  lastEvaluation: string;
  cost: { samples: number; series: number };
  state?: "unknown" | "inactive" | Alert["state"];
  duration?: number;
  alerts?: Alert[] | null;
  mending?: { pendingSteps: number; mendedSamples: number; lastError?: string };
}

interface Group {
  name: string;
  file: string;
  tenant?: string;
  interval: number;
  missedIntervals: number;
}

/** An `overdue` rule has missed its turn, so all that it shows is old. */
export type Health = "ok" | "failing" | "overdue" | "not yet run";

export interface Rule extends Pick<
  RuleJson,
  "type" | "name" | "query" | "cost" | "state" | "mending"
> {
  group: Group;
  labels: Labels;
  alerts: Alert[];
  health: Health;
  error: string;
  ranAt?: number;
  tookMs: number;
  intervalMs: number;
  forMs: number;
}

export interface RuleSet {
  /** By the server's clock. */
  now: number;
  rules: Rule[];
}

const SLACK_SECONDS = 30;

function ruleOf(json: RuleJson, group: Group, now: number): Rule {
  const time = Date.parse(json.lastEvaluation);
  const ranAt = time > 0 ? time : undefined;
  const patienceMs = SECOND * (2 * group.interval + SLACK_SECONDS);
  const isOverdue = ranAt !== undefined && now - ranAt > patienceMs;
  const health = {
    ok: isOverdue ? "overdue" : "ok",
    err: "failing",
    unknown: "not yet run",
  } as const;
  return {
    ...json,
    group,
    labels: json.labels ?? {},
    alerts: json.alerts ?? [],
    health: health[json.health],
    error: json.lastError ?? "",
    ranAt,
    tookMs: SECOND * json.evaluationTime,
    intervalMs: SECOND * group.interval,
    forMs: SECOND * (json.duration ?? 0),
  };
}

export function isTroubled({ health, mending }: Rule): boolean {
  return health === "failing" || health === "overdue" || Boolean(mending?.lastError);
}

export async function ruleSet(filters: Parameters, signal: AbortSignal): Promise<RuleSet> {
  const [{ now }, { groups }] = await Promise.all([
    storeStatus(signal),
    getData<{ groups: (Group & { rules: RuleJson[] })[] }>("rules", filters, signal),
  ]);
  const rules = groups.flatMap((group) => group.rules.map((rule) => ruleOf(rule, group, now)));
  return { now, rules };
}
