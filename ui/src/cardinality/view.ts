import { getData, LatestRequest, messageOf, post } from "../api/client";
import { type Cardinality, likelySpan, storeStatus } from "../api/status";
import { type Address, currentAddress, navigate, queryLink } from "../shell/address";
import type { View } from "../shell/view";
import { welcomeUntil } from "../shell/welcome";
import { DAY, formatDuration } from "../text/duration";
import { labelNameText, selectorText } from "../text/labels";
import { formatBytes, formatChange, formatCount, plural } from "../text/numbers";
import { formatSecond, type Span } from "../text/time";
import { type Child, choices, fill, h, notice, placeholder, tiles } from "../widgets/dom";
import { labelList } from "../widgets/labels";
import { PeriodControls, spanChanges } from "../widgets/period";
import { FIRST_ROWS, MOST_ROWS, orderOf, ORDERS, rankings } from "./rankings";
import { scopeOf, widened } from "./scope";

function chip(text: Child, name: string, without: Address): HTMLElement {
  const remove = h("a", { href: without.href, "aria-label": `Remove ${name}` }, "×");
  return h("span", { class: "chip" }, text, remove);
}

function scopeBar(address: Address): Child {
  const scope = scopeOf(address);
  const focus = address.get("focus");
  const range = address.get("range") || formatDuration(DAY);
  const graph = queryLink({ expr: selectorText(scope), range, end: address.get("end") });
  return [
    scope.length === 0 &&
      h(
        "span",
        { class: "muted" },
        focus ? "All series" : "All series. Pick a row to narrow them.",
      ),
    scope.map((label) => chip(labelList([label]), label[0], widened(address, label[0]))),
    focus &&
      chip(`by ${labelNameText(focus)}`, `the focus on ${focus}`, address.with({ focus: "" })),
    scope.length > 0 && h("a", { href: graph }, "Graph these series"),
  ];
}

function totals({ total }: Cardinality, focus: string): HTMLElement {
  const before = "the period before";
  const change = (now: number, then: number, format: (size: number) => string) =>
    then === 0 ? `None in ${before}` : `${formatChange(now - then, format)} since ${before}`;
  return tiles([
    {
      title: "Series",
      figure: formatCount(total.series),
      detail: change(total.series, total.previousSeries, formatCount),
    },
    {
      title: "Bytes",
      figure: formatBytes(total.bytes),
      detail: change(total.bytes, total.previousBytes, formatBytes),
    },
    {
      title: "Metrics",
      figure: formatCount(total.metrics),
      detail: `${formatCount(total.series / total.metrics)} series each, on average`,
    },
    {
      title: "Labels",
      figure: formatCount(total.labels),
      detail: `${plural(total.values, "value")}${focus && ` of ${labelNameText(focus)}`}`,
    },
  ]);
}

async function hasMetrics(signal: AbortSignal): Promise<boolean> {
  return (await getData<string[]>("label/__name__/values", { limit: 1 }, signal)).length > 0;
}

/** Unless the period already holds all that is stored, it links to one that does. */
function emptyPeriod(address: Address, [start, end]: Span, stored?: Span): HTMLElement {
  const hasMore = stored && (stored[0] < start || stored[1] > end);
  const all =
    hasMore && h("a", { href: address.with(spanChanges(stored)).href }, "Count all stored time");
  return h("div", { class: "card" }, placeholder("No series have samples in this period. ", all));
}

export class CardinalityView implements View {
  readonly element: HTMLElement;
  private readonly request = new LatestRequest();
  private readonly period = new PeriodControls(["1h", "6h", "1d", "7d", "30d"], DAY);
  private readonly orders = choices("Sort by", ORDERS, (sort) => navigate({ sort }));
  private readonly scope = h("div", { class: "scope", role: "group", "aria-label": "Scope" });
  private readonly body = h("div", { class: "view body" });
  private readonly output = h("div", { class: "output" }, this.body);
  private readonly age = h("span", { class: "muted" });
  /** Of a period that ends now: the view does not follow the clock. */
  private countedAt?: number;

  constructor() {
    const sorting = h("div", { class: "labelled sorting" }, "Sort by", this.orders.element);
    this.period.element.append(sorting);
    const bar = h("div", { class: "scope-bar" }, this.scope, this.age);
    this.element = h("div", { class: "view" }, this.period.element, bar, this.output);
  }

  show(address: Address): void {
    this.orders.select(orderOf(address));
    const scopeBefore = this.scope.textContent;
    this.countedAt = undefined;
    this.repaint();
    fill(this.scope, scopeBar(address));
    if (this.scope.textContent !== scopeBefore) scrollTo(0, 0);
    const signal = this.request.begin();
    this.output.ariaBusy = "true";
    void this.load(address, signal)
      .catch((error: unknown) => notice("error", messageOf(error)))
      .then((content) => {
        if (signal.aborted) return;
        this.output.ariaBusy = "false";
        fill(this.body, content);
        this.showAge();
      });
  }

  repaint(): void {
    this.period.show(currentAddress());
    this.showAge();
  }

  hide(): void {
    this.request.cancel();
  }

  private showAge(): void {
    this.age.textContent = this.countedAt ? `As of ${formatSecond(this.countedAt)}` : "";
  }

  private async load(address: Address, signal: AbortSignal): Promise<Child> {
    const [start, end] = this.period.spanOf(address);
    const scope = scopeOf(address);
    const parameters = {
      start: start / 1000,
      end: end / 1000,
      "match[]": scope.length > 0 ? selectorText(scope) : undefined,
      focus: address.get("focus"),
      sort: orderOf(address),
      limit: address.count("limit", FIRST_ROWS, MOST_ROWS),
    };
    const { data } = await post<Cardinality>("status/cardinality", parameters, signal);
    if (data.total.series === 0 && !(await hasMetrics(signal))) {
      this.output.ariaBusy = "false";
      await welcomeUntil(this.body, hasMetrics, signal);
      return this.load(address, signal);
    }
    if (!address.get("end")) this.countedAt = end;
    if (data.total.series > 0) return [totals(data, parameters.focus), rankings(data, address)];
    return emptyPeriod(address, [start, end], likelySpan(await storeStatus(signal)));
  }
}
