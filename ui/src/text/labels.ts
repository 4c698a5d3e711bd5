// Label sets as PromQL spells them.

export type Labels = Record<string, string>;
export type Label = [name: string, value: string];

export const METRIC_NAME = "__name__";

/** Escapes what is invisible or reorders the text around it, so that no value can pose as another. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(/[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\ufeff]/gu, (c) => {
    return `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

export function labelNameText(name: string): string {
  return /^[a-zA-Z_]\w*$/.test(name) ? name : quote(name);
}

// The parser takes these for keywords or numbers where a metric's name could stand.
const RESERVED = /^(atan2|bool|group_left|group_right|ignoring|inf|nan|on)$/i;

export function isBareMetricName(name: string): boolean {
  return /^[a-zA-Z_:][\w:]*$/.test(name) && !RESERVED.test(name);
}

/** A selector for the series that have all these labels. */
export function selectorText(labels: readonly Label[]): string {
  const name = labels.find(([label]) => label === METRIC_NAME)?.[1];
  const matchers = labels
    .filter(([label]) => label !== METRIC_NAME)
    .map(([label, value]) => `${labelNameText(label)}=${quote(value)}`);
  if (name === undefined) return `{${matchers.join(", ")}}`;
  if (!isBareMetricName(name)) return `{${[quote(name), ...matchers].join(", ")}}`;
  return matchers.length > 0 ? `${name}{${matchers.join(", ")}}` : name;
}

/** What all the sets have in common, and what tells each from the others. */
export function factorLabels(sets: readonly Labels[]): { common: Label[]; distinct: Label[][] } {
  const first = sets.length > 1 ? Object.entries(sets[0] ?? {}) : [];
  const common = first.filter(([name, value]) => sets.every((set) => set[name] === value));
  const names = new Set(common.map(([name]) => name));
  return {
    common,
    distinct: sets.map((set) => Object.entries(set).filter(([name]) => !names.has(name))),
  };
}

/** The form of a name that may stand in a URL's path. */
export function escapeLabelName(name: string): string {
  if (/^(?!U__)[a-zA-Z_]\w*$/.test(name)) return name;
  const escape = (c: string) => (c === "_" ? "__" : `_${(c.codePointAt(0) ?? 0).toString(16)}_`);
  return `U__${name.replace(/[^a-zA-Z\d]/gu, escape)}`;
}
