import { LatestRequest, poll } from "../api/client";
import {
  isWholeStore,
  type QueryActivity,
  queryActivity,
  type ScopeStatus,
  type StoreStatus,
  storeStatus,
  type TenantUsage,
  tenantUsage,
} from "../api/status";
import { swatch } from "../charts/colors";
import { type Drawing, Plot } from "../charts/plot";
import type { View } from "../shell/view";
import { formatElapsed } from "../text/duration";
import { formatCount } from "../text/numbers";
import { formatSecond } from "../text/time";
import { card, type Child, fill, h, notice, placeholder, refresh } from "../widgets/dom";
import { queryList, refusalList } from "./activity";
import { ratesDrawing, REQUEST_TRACES, SAMPLE_TRACES, seriesDrawing } from "./history";
import {
  diskUse,
  overview,
  pendingDeletionNotice,
  retentionText,
  unjoinedPairNotice,
} from "./overview";
import { partitionsText, partitionTimeline } from "./partitions";
import { tenantList, tenantsText } from "./tenants";

const POLL_MS = 5000;

function key(entries: [name: string, color: string, ...unknown[]][]): Child {
  const parts = entries.map(([name, color]) => h("span", {}, swatch(color), name));
  return h("span", { class: "key" }, parts);
}

/** A card whose frame stays while its contents are polled, and with it the reader's place. */
class Panel {
  readonly element: HTMLElement;
  private readonly aside = h("span");
  private readonly body = h("div", { class: "scrolls" });

  constructor(title: string) {
    this.element = card(title, this.aside, this.body);
  }

  show(aside: Child, body: Child): void {
    fill(this.aside, aside);
    refresh(this.body, body);
  }
}

class ChartPanel extends Panel {
  private readonly plot: Plot;

  constructor(title: string) {
    super(title);
    this.plot = new Plot(title);
    this.element.classList.add("chart");
  }

  draw(aside: Child, drawing: Drawing | undefined, ifEmpty: string): void {
    const hasData = drawing && drawing.times.length > 0;
    this.show(aside, hasData ? this.plot.element : placeholder(ifEmpty));
    if (hasData) this.plot.draw(drawing);
  }
}

export class StatusView implements View {
  private readonly request = new LatestRequest();
  private readonly problem = h("div");
  private readonly deletion = h("div");
  private readonly figures = h("div", { class: "view" });
  private readonly rates = new ChartPanel("Samples a second");
  private readonly requests = new ChartPanel("Write requests a second");
  private readonly series = new ChartPanel("Series");
  private readonly partitions = new ChartPanel("Partitions");
  private readonly disk = new Panel("Disk");
  private readonly tenants = new Panel("Tenants");
  private readonly refusals = new Panel("Latest refusals");
  private readonly running = new Panel("Running queries");
  private readonly slow = new Panel("Slow queries");
  private readonly wholeStore = h(
    "div",
    { class: "view" },
    this.deletion,
    this.figures,
    h("div", { class: "pair" }, this.rates.element, this.requests.element),
    h("div", { class: "pair" }, this.series.element, this.partitions.element),
    this.disk.element,
  );
  private readonly panels = h(
    "div",
    { class: "view", hidden: true },
    this.wholeStore,
    [this.tenants, this.refusals, this.running, this.slow].map((p) => p.element),
  );
  readonly element = h("div", { class: "view status" }, this.problem, this.panels);

  private latest?: [StoreStatus | ScopeStatus, QueryActivity, TenantUsage[]];

  show(): void {
    // What it holds is from the last visit.
    this.panels.classList.add("outdated");
    const load = (signal: AbortSignal) => this.load(signal);
    const onFailure = (message: string) => this.showFailure(message);
    poll(load, onFailure, POLL_MS, this.request.begin()).catch(() => undefined);
  }

  hide(): void {
    this.request.cancel();
  }

  repaint(): void {
    if (!this.latest) return;
    const [store, queries, tenants] = this.latest;
    this.panels.hidden = false;
    this.wholeStore.hidden = !isWholeStore(store);
    if (isWholeStore(store)) this.paintStore(store);
    this.tenants.element.hidden = tenants.length === 0;
    this.tenants.show(tenantsText(tenants), tenants.length > 0 && tenantList(tenants));
    this.refusals.show(null, refusalList(store.refusals));

    const threshold = formatElapsed(1000 * queries.slowThresholdSeconds);
    this.running.show(
      queries.waiting > 0 && `${formatCount(queries.waiting)} more waiting`,
      queryList("Running queries", queries.running, "No query is running."),
    );
    this.slow.show(
      `${threshold} or longer`,
      queryList("Slow queries", queries.slow, "No query has been slow since the start."),
    );
  }

  private paintStore(store: StoreStatus): void {
    this.deletion.hidden = !store.pendingDeletion;
    refresh(this.deletion, pendingDeletionNotice(store.pendingDeletion));
    refresh(this.figures, store.unjoinedReplicaLabels.map(unjoinedPairNotice), overview(store));

    const early = "The first points come within seconds.";
    this.rates.draw(key(SAMPLE_TRACES), ratesDrawing(store, SAMPLE_TRACES), early);
    this.requests.draw(key(REQUEST_TRACES), ratesDrawing(store, REQUEST_TRACES), early);
    this.series.draw("Active, over 15 minutes", seriesDrawing(store), early);
    const bars = key([
      [partitionsText(store), "var(--series-0)"],
      ["To be freed", "var(--series-3)"],
      ["Head", "var(--head)"],
    ]);
    this.partitions.draw(bars, partitionTimeline(store), "Nothing is stored yet.");
    this.disk.show(retentionText(store.retention), diskUse(store));
  }

  private async load(signal: AbortSignal): Promise<boolean> {
    this.latest = await Promise.all([
      storeStatus(signal),
      queryActivity(signal),
      tenantUsage(signal),
    ]);
    this.panels.classList.remove("outdated");
    fill(this.problem);
    this.repaint();
    return false;
  }

  private showFailure(message: string): void {
    this.panels.classList.add("outdated");
    const age = this.latest ? ` The figures are from ${formatSecond(this.latest[0].now)}.` : "";
    const text = message + age;
    if (this.problem.textContent !== text) fill(this.problem, notice("error", text));
  }
}
