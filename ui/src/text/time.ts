// Times in the reader's zone or in UTC. All are Unix milliseconds.

import { MINUTE } from "./duration";

export type Span = [start: number, end: number];

let utc = false;

export function useUtc(on: boolean): void {
  utc = on;
}

export function isUtc(): boolean {
  return utc;
}

/** RFC 3339 in UTC. A time beyond JavaScript's dates stays a number. */
export function isoTime(time: number): string {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? String(time) : date.toISOString().replace(".000Z", "Z");
}

/** As in 2026-04-17 13:05:00, with milliseconds if it has some. */
export function formatTime(time: number): string {
  const offset = utc ? 0 : new Date(time).getTimezoneOffset() * MINUTE || 0;
  return isoTime(time - offset).replace(/T(.*)Z/, " $1");
}

export function formatSecond(time: number): string {
  return formatTime(Math.floor(time / 1000) * 1000);
}

const DATE_AND_TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:\d\d)?)?$/;

/** Takes Unix seconds, or a date with or without a time and a zone. */
export function parseTime(input: string): number | undefined {
  const text = input.trim().toUpperCase();
  if (/^\d{9,11}(\.\d+)?$/.test(text)) return Math.round(Number(text) * 1000);
  const [, date, clock = "00:00", zone = utc ? "Z" : ""] = DATE_AND_TIME.exec(text) ?? [];
  // Date.parse would take February 30 for a day in March.
  if (!date || !isoTime(Date.parse(date)).startsWith(date)) return undefined;
  const time = Date.parse(`${date}T${clock}${zone}`);
  return Number.isNaN(time) ? undefined : time;
}
