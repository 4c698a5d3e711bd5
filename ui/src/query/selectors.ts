// The series selectors in an expression.

import { post } from "../api/client";
import { isBareMetricName, labelNameText, quote } from "../text/labels";

const STRING = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`/g;

/** With a dollar sign in place of each whole string. */
export function withoutStrings(expr: string): string {
  return expr.replace(STRING, "$");
}

/** Whether it is only a selector of one metric, so that a window may follow it. */
export function isPlainSelector(expr: string): boolean {
  const text = withoutStrings(expr).trim();
  const name = /^([\w:]+)\s*(\{[^{}#]*\})?$/.exec(text)?.[1];
  return name ? isBareMetricName(name) : /^\{\s*\$\s*(,[^{}#]*)?\}$/.test(text);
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
