// Durations as Prometheus spells them, such as 1h30m.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const YEAR = 365 * DAY;

const UNITS = { y: YEAR, w: 7 * DAY, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1 };
const PART = /(\d+(?:\.\d+)?)\s*(ms|[ywdhms])\s*/g;
const LONGEST = 290 * YEAR; // The server's limit.

/** Whole milliseconds, above 0. A bare number is seconds. */
export function parseDuration(input: string): number | undefined {
  const text = input.trim().replace(/^[\d.]+$/, "$&s");
  if (text.replace(PART, "") !== "") return undefined;
  let total = 0;
  for (const [, count, unit] of text.matchAll(PART)) {
    total += Number(count) * UNITS[unit as keyof typeof UNITS];
  }
  return total >= 1 && total <= LONGEST ? Math.round(total) : undefined;
}

/** Exact, unless `mostParts` cuts it short. */
export function formatDuration(ms: number, mostParts = Infinity): string {
  const parts: string[] = [];
  let rest = Math.round(ms);
  for (const [unit, size] of Object.entries(UNITS)) {
    if (unit === "w" || rest < size) continue;
    parts.push(`${Math.floor(rest / size)}${unit}`);
    rest %= size;
  }
  return parts.slice(0, mostParts).join("") || "0s";
}

/** An age, in whole seconds at best. */
export function formatSeconds(seconds: number, mostParts = 2): string {
  return formatDuration(Math.max(Math.floor(seconds), 0) * SECOND, mostParts);
}

/** How long something took. */
export function formatElapsed(ms: number): string {
  if (ms > 0 && ms < 1) return `${Math.max(Number(ms.toFixed(2)), 0.01)} ms`;
  if (ms < SECOND) return `${Math.round(ms)} ms`;
  return ms < MINUTE ? `${(ms / SECOND).toFixed(1)} s` : formatDuration(ms, 2);
}
