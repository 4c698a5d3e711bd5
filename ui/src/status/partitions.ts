// The partitions on a timeline. A bar's width is the span of its samples, and its height its bytes.

import { type Partition, storedSpan, type StoreStatus } from "../api/status";
import { valueAxis } from "../charts/axes";
import { resolveColor } from "../charts/colors";
import { type Drawing, fillBox } from "../charts/plot";
import { HOUR } from "../text/duration";
import { formatBytes, formatCount, formatValue, plural } from "../text/numbers";
import { formatSecond, type Span } from "../text/time";
import { type Child, h } from "../widgets/dom";

type OfBlocks = "runs" | "removedSamples" | "removedBytes";
/** A partition, or the head. */
type Bar = Omit<Partition, OfBlocks> & Partial<Pick<Partition, OfBlocks>>;

const FARTHEST_DATE = 8e15;
const BINARY_STEPS = Array.from({ length: 60 }, (_, power) => 2 ** power);

function drawable(time: number): number {
  return Math.max(-FARTHEST_DATE, Math.min(time, FARTHEST_DATE));
}

function tooltip(bar: Bar): Child {
  const { removedSamples = 0, removedBytes = 0 } = bar;
  const about = removedSamples > 0 ? ", about" : "";
  const row = (name: string, text: string) =>
    h("div", { class: "row" }, h("span", {}, name), h("b", {}, text));
  return [
    h("time", {}, `${formatSecond(bar.minTime)} to ${formatSecond(bar.maxTime)}`),
    row(bar.runs ? `In ${plural(bar.runs, "block")}` : "Head, in memory", formatBytes(bar.bytes)),
    row(bar.runs && bar.runs > 1 ? "Series, at least" : "Series", formatCount(bar.series)),
    row(`Samples${about}`, formatCount(bar.samples)),
    row("Bytes a sample", formatValue(bar.bytes / (bar.samples + removedSamples), 3)),
    about && row("Deleted or expired", formatCount(removedSamples)),
    about && row("To be freed", formatBytes(removedBytes)),
  ];
}

export function partitionsText({ partitions }: StoreStatus): string {
  const bytes = partitions.reduce((sum, partition) => sum + partition.bytes, 0);
  const samples = partitions.reduce((sum, partition) => sum + partition.samples, 0);
  return `${formatValue(samples, 3)} samples in ${formatBytes(bytes)}`;
}

/** Nothing for an empty store. */
export function partitionTimeline(store: StoreStatus): Drawing | undefined {
  const stored = storedSpan(store);
  if (!stored) return undefined;
  const { minTime, maxTime } = store.head;
  const head = minTime === null || maxTime === null ? [] : [{ ...store.head, minTime, maxTime }];
  const middle = (bar: Bar) => (drawable(bar.minTime) + drawable(bar.maxTime)) / 2;
  const bars: Bar[] = [...store.partitions, ...head].sort((a, b) => middle(a) - middle(b));

  const [first, last] = [drawable(stored[0]), drawable(Math.max(stored[1], store.now))];
  const length = Math.max(last - first, HOUR);
  const span: Span = [last - length * 1.01, last + length * 0.01];
  const top = 1.1 * Math.max(1024, ...store.partitions.map(({ bytes }) => bytes));
  const [solid, wash] = [resolveColor("var(--series-0)"), resolveColor("var(--head)")];
  const freed = resolveColor("var(--series-3)");
  return {
    span,
    times: bars.map(middle),
    lines: [{ style: {}, values: bars.map(() => null) }],
    scale: { range: [0, top] },
    axis: { ...valueAxis((ticks) => ticks.map(formatBytes)), incrs: BINARY_STEPS },
    paint(plot) {
      const pixel = plot.posToVal(1, "x") - plot.posToVal(0, "x");
      // Neighbours stay apart, and the smallest stays in sight.
      const spanOf = ({ minTime: start, maxTime: end }: Bar): Span => [
        drawable(start),
        Math.max(drawable(end) - pixel, drawable(start) + 3 * pixel),
      ];
      plot.ctx.fillStyle = wash;
      for (const bar of head) fillBox(plot, spanOf(bar), [0, top]);
      for (const bar of store.partitions) {
        const height = Math.max(bar.bytes, top / 50);
        const left = height * (1 - bar.removedBytes / bar.bytes);
        plot.ctx.fillStyle = solid;
        fillBox(plot, spanOf(bar), [0, left]);
        plot.ctx.fillStyle = freed;
        fillBox(plot, spanOf(bar), [left, height]);
      }
    },
    describe: (index) => bars[index] && tooltip(bars[index]),
    stops: () => [top / 2],
  };
}
