// Numbers for people. They look the same in every locale, as they do in PromQL.

const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const SI_PREFIXES = ["", "k", "M", "G", "T", "P", "E"];
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

function rounded(value: number, digits: number): number {
  return Number(value.toPrecision(digits));
}

export function formatCount(count: number): string {
  return GROUPED.format(count);
}

export function plural(count: number, one: string, many = `${one}s`): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** With at most `digits` significant digits, as in 0.0125, 12.5k or 1.25e-7. */
export function formatValue(exact: number, digits = 4): string {
  if (!Number.isFinite(exact)) return Number.isNaN(exact) ? "NaN" : exact > 0 ? "+Inf" : "-Inf";
  const value = rounded(exact, digits);
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e21)) return value.toExponential();
  const power = size < 1000 ? 0 : Math.floor(Math.log10(size) / 3);
  return `${rounded(value / 1000 ** power, digits)}${SI_PREFIXES[power] ?? ""}`;
}

/** The significant digits that show a difference of `gap` at this size, but not a rounding error. */
export function digitsToShow(gap: number, size: number, least = 4): number {
  const ratio = Math.abs(size / gap);
  return ratio < 1e13 ? Math.max(Math.ceil(Math.log10(ratio)) + 2, least) : least;
}

/** With as few digits as tell the values apart. */
export function formatTicks(values: readonly number[]): string[] {
  const gaps = values.slice(1).map((value, i) => Math.abs(value - (values[i] ?? 0)));
  const spread = Math.max(...values.map(Math.abs)) / Math.min(...gaps);
  const digits = spread > 1 ? Math.min(Math.ceil(Math.log10(spread)) + 2, 16) : 4;
  return values.map((value) => formatValue(value, digits));
}

export function formatBytes(bytes: number): string {
  const power = Math.abs(bytes) < 1024 ? 0 : Math.floor(Math.log2(Math.abs(bytes)) / 10);
  const scaled = bytes / 1024 ** power;
  return `${rounded(scaled, Math.abs(scaled) < 1000 ? 3 : 4)} ${BYTE_UNITS[power] ?? ""}`;
}

/** A difference, with its sign. */
export function formatChange(change: number, format: (size: number) => string): string {
  return change === 0 ? "0" : `${change > 0 ? "+" : "−"}${format(Math.abs(change))}`;
}
