import { type Copies, copiesStatus } from "../api/copies";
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
import { LiveView } from "../shell/live_view";
import { formatElapsed } from "../text/duration";
import { formatCount } from "../text/numbers";
import { type Child, h, placeholder, refresh } from "../widgets/dom";
import { Panel } from "../widgets/panel";
import { queryList, refusalList } from "./activity";
import { bucketFigures, bucketNotices, bucketText } from "./bucket";
import { ratesDrawing, REQUEST_TRACES, SAMPLE_TRACES, seriesDrawing } from "./history";
import {
  diskUse,
  overview,
  pendingDeletionNotice,
  retentionText,
  unjoinedPairNotice,
} from "./overview";
import { partitionsText, partitionTimeline } from "./partitions";
import { peerList, peerNotices, peersText } from "./peers";
import { tenantList, tenantsText } from "./tenants";

const POLL_MS = 5000;

function key(entries: [name: string, color: string, ...unknown[]][]): Child {
  const parts = entries.map(([name, color]) => h("span", {}, swatch(color), name));
  return h("span", { class: "key" }, parts);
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

interface Figures {
  now: number;
  store: StoreStatus | ScopeStatus;
  copies: Copies;
  queries: QueryActivity;
  tenants: TenantUsage[];
}

export class StatusView extends LiveView<Figures> {
  private readonly notices = h("div", { class: "view" });
  private readonly figures = h("div");
  private readonly peers = new Panel("Peers");
  private readonly bucket = new Panel("Bucket");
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
    this.notices,
    this.figures,
    this.peers.element,
    this.bucket.element,
    h("div", { class: "pair" }, this.rates.element, this.requests.element),
    h("div", { class: "pair" }, this.series.element, this.partitions.element),
    this.disk.element,
  );

  constructor() {
    super(POLL_MS);
    this.element.classList.add("status");
    this.peers.element.classList.add("stacks");
    const lists = [this.tenants, this.refusals, this.running, this.slow];
    this.panels.append(this.wholeStore, ...lists.map((list) => list.element));
  }

  protected async load(signal: AbortSignal): Promise<Figures> {
    const [store, queries, tenants] = await Promise.all([
      storeStatus(signal),
      queryActivity(signal),
      tenantUsage(signal),
    ]);
    const copies = isWholeStore(store) ? await copiesStatus(signal) : {};
    return { now: store.now, store, copies, queries, tenants };
  }

  protected paint({ store, copies, queries, tenants }: Figures): void {
    this.wholeStore.hidden = !isWholeStore(store);
    if (isWholeStore(store)) this.paintStore(store, copies);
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

  private paintStore(store: StoreStatus, { peers, bucket }: Copies): void {
    refresh(
      this.notices,
      bucket && bucketNotices(bucket),
      peers && peerNotices(peers),
      pendingDeletionNotice(store.pendingDeletion),
      store.unjoinedReplicaLabels.map(unjoinedPairNotice),
    );
    refresh(this.figures, overview(store));
    this.peers.element.hidden = !peers;
    if (peers) this.peers.show(peersText(peers), peerList(peers));
    this.bucket.element.hidden = !bucket;
    if (bucket) this.bucket.show(bucketText(bucket), bucketFigures(bucket, store.now));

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
    this.disk.show(retentionText(store.retention), diskUse(store, bucket?.cache));
  }
}
