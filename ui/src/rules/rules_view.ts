import { isTroubled, type Rule, type RuleSet, ruleSet } from "../api/rules";
import { LiveView } from "../shell/live_view";
import { formatDuration, formatElapsed } from "../text/duration";
import { METRIC_NAME, selectorText } from "../text/labels";
import { formatCount, formatValue, plural } from "../text/numbers";
import { formatSecond } from "../text/time";
import { type Child, h, placeholder, refresh, tiles } from "../widgets/dom";
import { breakable, labelList } from "../widgets/labels";
import { Panel } from "../widgets/panel";
import { table } from "../widgets/table";
import { Filters, moreRows, rowLimit } from "./filters";
import {
  ageText,
  graphLink,
  healthBadge,
  noRules,
  placeText,
  ruleSearchText,
  stateBadge,
} from "./parts";

const POLL_MS = 10_000;

const KINDS = { all: "All", alerting: "Alerting", recording: "Recording", trouble: "In trouble" };
const ORDERS = { health: "Health", time: "Time", samples: "Samples" };

/** The heaviest come first, and equals keep the order of their files. */
const WEIGHTS: Record<keyof typeof ORDERS, (rule: Rule) => number> = {
  health: (rule) => Number(isTroubled(rule)) + Number(rule.health === "failing"),
  time: (rule) => rule.tookMs,
  samples: (rule) => rule.cost.samples,
};

function sum<Item>(items: Iterable<Item>, value: (item: Item) => number): number {
  return [...items].reduce((total, item) => total + value(item), 0);
}

function totals(rules: Rule[]): HTMLElement {
  const groups = new Set(rules.map(({ group }) => group));
  const count = (health: Rule["health"]) => sum(rules, (rule) => Number(rule.health === health));
  const [failing, overdue] = [count("failing"), count("overdue")];
  const missed = sum(groups, (group) => group.missedIntervals);
  const pending = sum(rules, ({ mending }) => mending?.pendingSteps ?? 0);
  const mended = sum(rules, ({ mending }) => mending?.mendedSamples ?? 0);
  return tiles([
    {
      title: "Rules",
      figure: formatCount(rules.length),
      detail: `In ${plural(groups.size, "group")}`,
    },
    {
      title: "Failing",
      figure: formatCount(failing),
      detail: "At their last evaluation",
      tone: failing > 0 ? "error" : undefined,
    },
    {
      title: "Overdue",
      figure: formatCount(overdue),
      detail: `${plural(missed, "interval")} missed so far`,
      tone: overdue > 0 ? "warning" : undefined,
    },
    {
      title: "Evaluation time",
      figure: formatValue(
        sum(rules, (rule) => (60 * rule.tookMs) / rule.intervalMs),
        2,
      ),
      unit: "s a minute",
      detail: "Of all rules together",
    },
    {
      title: "Mended",
      figure: formatValue(mended, 3),
      unit: "samples",
      detail: `${plural(pending, "step")} still to do`,
    },
  ]);
}

/** A recording rule's name leads to what it has recorded. */
function description(rule: Rule): Child {
  const { name, query, labels, group, mending, forMs, intervalMs } = rule;
  const own = Object.entries({ ...labels, ...(group.tenant && { tenant_id: group.tenant }) });
  const shown = rule.type === "recording" ? selectorText([[METRIC_NAME, name], ...own]) : query;
  const facts = [
    placeText(rule),
    `every ${formatDuration(intervalMs)}`,
    forMs > 0 && `for ${formatDuration(forMs)}`,
    group.missedIntervals > 0 && `${plural(group.missedIntervals, "interval")} missed`,
    mending?.pendingSteps && `${plural(mending.pendingSteps, "step")} to mend`,
  ];
  return [
    h(
      "div",
      { class: "title" },
      graphLink(rule, shown, breakable(name)),
      " ",
      Object.keys(labels).length > 0 && labelList(Object.entries(labels)),
    ),
    h("div", { class: "expression" }, graphLink(rule, query, h("code", {}, query.trim()))),
    h("div", { class: "muted", title: group.file }, facts.filter(Boolean).join(" · ")),
    rule.error && h("div", { class: "fault" }, rule.error),
    mending?.lastError && h("div", { class: "fault" }, `Mending: ${mending.lastError}`),
  ];
}

function ruleTable(rules: Rule[], now: number): HTMLElement {
  const figure = (title: string, text: (rule: Rule, ranAt: number) => Child, optional = true) => ({
    title,
    class: optional ? "number optional" : "number",
    cell: (rule: Rule) => rule.ranAt !== undefined && text(rule, rule.ranAt),
  });
  return table<Rule>(
    "Rules",
    [
      { title: "Rule", class: "wide", cell: description },
      {
        title: "State",
        class: "badges",
        cell: (rule) => [
          healthBadge(rule),
          " ",
          rule.state && rule.state !== "unknown" && stateBadge(rule.state),
        ],
      },
      figure("Last run", (_, time) =>
        h("span", { title: formatSecond(time) }, `${ageText(time, now)} ago`),
      ),
      figure("Series", ({ cost }) => formatCount(cost.series)),
      figure("Samples", ({ cost }) => formatValue(cost.samples, 3)),
      figure("Time", ({ tookMs }) => formatElapsed(tookMs), false),
    ],
    rules,
  );
}

export class RulesView extends LiveView<RuleSet> {
  private readonly figures = h("div");
  private readonly filters = new Filters("Filter by name, expression or error", () =>
    this.repaint(),
  );
  private readonly kind = this.filters.choice("kind", "Show", KINDS);
  private readonly order = this.filters.choice("sort", "Sort by", ORDERS);
  private readonly list = new Panel("Rules");

  constructor() {
    super(POLL_MS);
    this.element.classList.add("rules", "stacks");
    this.panels.append(this.figures, this.filters.element, this.list.element);
  }

  protected load(signal: AbortSignal): Promise<RuleSet> {
    return ruleSet({ exclude_alerts: "true" }, signal);
  }

  protected paint({ rules, now }: RuleSet): void {
    this.filters.element.hidden = this.list.element.hidden = rules.length === 0;
    refresh(this.figures, rules.length > 0 ? totals(rules) : noRules("rules"));
    this.filters.show();

    const [kind, weight, matches] = [this.kind(), WEIGHTS[this.order()], this.filters.matcher()];
    const found = rules
      .filter((rule) => (kind === "trouble" ? isTroubled(rule) : ["all", rule.type].includes(kind)))
      .filter((rule) => matches(() => ruleSearchText(rule)))
      .sort((a, b) => weight(b) - weight(a));
    this.list.show(
      `${plural(found.length, "rule")}, as of ${formatSecond(now)}`,
      found.length > 0
        ? [ruleTable(found.slice(0, rowLimit()), now), moreRows(found.length)]
        : placeholder("No rule fits the filter."),
    );
  }
}
