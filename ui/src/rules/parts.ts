// What the Alerts and the Rules view both show of a rule.

import type { Rule } from "../api/rules";
import { queryLink } from "../shell/address";
import { formatDuration, formatSeconds, HOUR, SECOND } from "../text/duration";
import { type Labels, selectorText } from "../text/labels";
import { badge, type Child, h } from "../widgets/dom";

export function placeText({ group: { name, file, tenant } }: Rule): string {
  return `${name} in ${file.split("/").at(-1) ?? ""}${tenant ? `, of tenant ${tenant}` : ""}`;
}

/** Both as it is shown and without the quotes, which nobody types into a search. */
export function searchText(labels: Labels): string {
  const entries = Object.entries(labels);
  return `${selectorText(entries)} ${entries.map((label) => label.join("=")).join(" ")}`;
}

export function ruleSearchText(rule: Rule): string {
  const { name, group, query, labels, error } = rule;
  return [name, group.file, placeText(rule), query, searchText(labels), error].join(" ");
}

/** Its graph shows at least `leastMs`, and twenty evaluations. */
export function graphLink(rule: Rule, expr: string, text: Child, leastMs = 0): HTMLElement {
  const hours = Math.ceil(Math.max(leastMs, 2 * rule.forMs, 20 * rule.intervalMs) / HOUR);
  const href = queryLink({ expr, range: formatDuration(hours * HOUR) });
  return h("a", { href, "data-key": `${placeText(rule)} ${expr}` }, text);
}

export function stateBadge(state: NonNullable<Rule["state"]>): HTMLElement {
  return badge(state, state === "firing" ? "error" : state === "pending" ? "warning" : "quiet");
}

export function healthBadge({ health }: Rule): HTMLElement {
  const tones = {
    ok: "good",
    failing: "error",
    overdue: "warning",
    "not yet run": "quiet",
  } as const;
  return badge(health, tones[health]);
}

export function ageText(time: number, now: number, mostParts = 1): string {
  return formatSeconds((now - time) / SECOND, mostParts);
}

export function noRules(kind: string): HTMLElement {
  return h(
    "section",
    { class: "card welcome" },
    h("h2", {}, `There are no ${kind}`),
    h(
      "p",
      {},
      "Millrace reads Prometheus's rule files. Name them under ",
      h("code", {}, "rule_files"),
      " in its ",
      h("code", {}, "--config.file"),
      ", or under ",
      h("code", {}, "tenant_rule_files"),
      " for a tenant, and reload it.",
    ),
  );
}
