import { parseValue } from "../api/query";
import { type Alert, isTroubled, type Rule, type RuleSet, ruleSet } from "../api/rules";
import { Address, currentAddress } from "../shell/address";
import { LiveView } from "../shell/live_view";
import { formatDuration } from "../text/duration";
import { quote } from "../text/labels";
import { formatCount, formatValue, plural } from "../text/numbers";
import { formatSecond } from "../text/time";
import { type Child, h, notice, placeholder, refresh, type Tile, tiles } from "../widgets/dom";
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
  searchText,
  stateBadge,
} from "./parts";

const POLL_MS = 5000;
/** So that a rule with thousands of alerts does not bury the others. */
const FIRST_OF_A_RULE = 10;

const STATES = { all: "All", firing: "Firing", pending: "Pending" };

interface Row {
  rule: Rule;
  alert: Alert;
  since: number;
  /** How many of its rule's alerts are left out after this one. */
  more?: number;
}

function totals(rules: Rule[]): HTMLElement {
  const tile = (title: string, state: Alert["state"], tone: Tile["tone"]): Tile => {
    const counts = rules.map(({ alerts }) => alerts.filter((one) => one.state === state).length);
    const total = counts.reduce((sum, count) => sum + count, 0);
    const detail = `Of ${plural(counts.filter(Boolean).length, "rule")}`;
    return { title, figure: formatCount(total), detail, tone: total > 0 ? tone : undefined };
  };
  const quiet = rules.filter(({ health, alerts }) => health === "ok" && alerts.length === 0);
  return tiles([
    tile("Firing", "firing", "error"),
    tile("Pending", "pending", "warning"),
    {
      title: "Quiet rules",
      figure: formatCount(quiet.length),
      detail: `Of ${plural(rules.length, "alerting rule")}`,
    },
  ]);
}

/** No alert is good news only from a rule that runs. */
function doubts(rules: Rule[]): Child {
  const troubled = rules.filter(isTroubled).length;
  const waiting = rules.filter(({ health }) => health === "not yet run").length;
  const { href } = new Address("rules").with({ kind: "trouble" });
  return [
    troubled > 0 &&
      notice(
        "warning",
        `Alerts may be missing or old: evaluation is failing or overdue for ${plural(troubled, "rule")}. `,
        h("a", { href, "data-key": "trouble" }, "Show which"),
      ),
    waiting > 0 &&
      notice("info", `The first evaluation is still to come for ${plural(waiting, "rule")}.`),
  ];
}

function description({ rule, alert, since, more }: Row, now: number): Child {
  const labels = Object.entries(alert.labels).filter(([name]) => name !== "alertname");
  const { href } = currentAddress().with({
    q: `alertname=${quote(rule.name)} ${currentAddress().get("q")}`.trim(),
  });
  const facts = [
    placeText(rule),
    alert.state === "pending" && `fires after ${formatDuration(rule.forMs)}`,
    alert.keepFiringSince && `kept firing since ${formatSecond(Date.parse(alert.keepFiringSince))}`,
  ];
  return [
    h(
      "div",
      { class: "title" },
      graphLink(rule, rule.query, breakable(rule.name), 1.5 * (now - since)),
      " ",
      labels.length > 0 && labelList(labels),
    ),
    Object.entries(alert.annotations).map(([name, text]) =>
      h("div", { class: "annotation" }, h("span", { class: "muted" }, `${name} `), text),
    ),
    h("div", { class: "muted" }, facts.filter(Boolean).join(" · ")),
    more
      ? h("div", {}, h("a", { href, "data-key": href }, `${formatCount(more)} more of this rule`))
      : null,
  ];
}

function alertTable(rows: Row[], now: number): HTMLElement {
  return table<Row>(
    "Alerts",
    [
      { title: "Alert", class: "wide", cell: (row) => description(row, now) },
      {
        title: "State",
        class: "badges",
        cell: ({ alert, rule }) => [
          stateBadge(alert.state),
          " ",
          rule.health !== "ok" && healthBadge(rule),
        ],
      },
      {
        title: "Value",
        class: "number optional",
        cell: ({ alert }) => formatValue(parseValue(alert.value), 6),
      },
      {
        title: "Active",
        class: "number",
        cell: ({ since }) =>
          h("span", { title: `Since ${formatSecond(since)}` }, ageText(since, now, 2)),
      },
    ],
    rows,
  );
}

function byUrgency(a?: Row, b?: Row): number {
  const fires = (row?: Row) => Number(row?.alert.state === "firing");
  return fires(b) - fires(a) || (b?.since ?? 0) - (a?.since ?? 0);
}

function firstOfRule(rows: Row[]): Row[] {
  const more = Math.max(rows.length - FIRST_OF_A_RULE, 0);
  return rows
    .slice(0, FIRST_OF_A_RULE)
    .map((row, i) => (i === FIRST_OF_A_RULE - 1 ? { ...row, more } : row));
}

export class AlertsView extends LiveView<RuleSet> {
  private readonly figures = h("div", { class: "view" });
  private readonly filters = new Filters("Filter by name, label or annotation", () =>
    this.repaint(),
  );
  private readonly state = this.filters.choice("state", "Show", STATES);
  private readonly list = new Panel("Alerts");

  constructor() {
    super(POLL_MS);
    this.element.classList.add("rules", "stacks");
    this.panels.append(this.figures, this.filters.element, this.list.element);
  }

  protected load(signal: AbortSignal): Promise<RuleSet> {
    return ruleSet({ type: "alert" }, signal);
  }

  protected paint({ rules, now }: RuleSet): void {
    this.filters.element.hidden = this.list.element.hidden = rules.length === 0;
    refresh(
      this.figures,
      rules.length > 0 ? [doubts(rules), totals(rules)] : noRules("alerting rules"),
    );
    this.filters.show();

    const byRule = this.matching(rules);
    const count = byRule.reduce((sum, rows) => sum + rows.length, 0);
    const isOneName = new Set(byRule.map(([row]) => row?.rule.name)).size === 1;
    const rows = isOneName ? byRule.flat() : byRule.flatMap(firstOfRule);
    const hasAlerts = rules.some(({ alerts }) => alerts.length > 0);
    this.list.show(
      `${plural(count, "alert")}, as of ${formatSecond(now)}`,
      count > 0
        ? [alertTable(rows.slice(0, rowLimit()), now), moreRows(rows.length)]
        : placeholder(hasAlerts ? "No alert fits the filter." : "No alert is firing or pending."),
    );
  }

  /** The alerts of each rule that has some. Firing ones come first, and among equals the newest. */
  private matching(rules: Rule[]): Row[][] {
    const [state, matches] = [this.state(), this.filters.matcher()];
    const textOf = (rule: Rule, { labels, annotations }: Alert) =>
      [placeText(rule), searchText(labels), ...Object.values(annotations)].join(" ");
    return rules
      .map((rule) =>
        rule.alerts
          .filter(
            (alert) => ["all", alert.state].includes(state) && matches(() => textOf(rule, alert)),
          )
          .map((alert) => ({ rule, alert, since: Date.parse(alert.activeAt) }))
          .sort(byUrgency),
      )
      .filter((rows) => rows.length > 0)
      .sort((a, b) => byUrgency(a[0], b[0]));
  }
}
