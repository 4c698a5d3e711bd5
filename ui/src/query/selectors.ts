// The series selectors in an expression.

import { post } from "../api/client";
import { formatDuration, parseDuration } from "../text/duration";
import { isBareMetricName, labelNameText, quote } from "../text/labels";

const STRING = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`/g;

/** With a dollar sign in place of each whole string. */
export function withoutStrings(expr: string): string {
  return expr.replace(STRING, "$");
}

/** Whether it is only a selector, so that a window may follow it. */
export function isPlainSelector(expr: string): boolean {
  const [whole, name] = /^([\w:]*)\s*(\{[^{}#]*\})?$/.exec(withoutStrings(expr).trim()) ?? [];
  return name ? isBareMetricName(name) : Boolean(whole);
}

export function hasWindow(expr: string): boolean {
  return withoutStrings(expr).includes("[");
}

const STRING_OR_WINDOW = new RegExp(`${STRING.source}|\\[([\\w. ]+)\\]`, "g");

/** With no window shorter than `leastMs`. Under a subquery, windows follow another step. */
export function withWindowsOf(expr: string, leastMs: number): string {
  if (/\[[^\]]*:/.test(withoutStrings(expr))) return expr;
  return expr.replace(STRING_OR_WINDOW, (text, window: string | undefined) =>
    (parseDuration(window ?? "") ?? Infinity) < leastMs ? `[${formatDuration(leastMs)}]` : text,
  );
}

interface Matcher {
  name: string;
  type: string;
  value: string;
}

function selectorsUnder(node: unknown): string[] {
  if (typeof node !== "object" || node === null) return [];
  if (!("matchers" in node)) return Object.values(node).flatMap(selectorsUnder);
  const text = ({ name, type, value }: Matcher) => labelNameText(name) + type + quote(value);
  return [`{${(node.matchers as Matcher[]).map(text).join(", ")}}`];
}

export async function selectorsIn(expr: string, signal: AbortSignal): Promise<string[]> {
  return [...new Set(selectorsUnder((await post("parse_query", { query: expr }, signal)).data))];
}
