// The figures at the top of Status, and what the disk holds.

import type { BucketCache } from "../api/copies";
import type { StoreStatus } from "../api/status";
import { swatch } from "../charts/colors";
import { formatDuration } from "../text/duration";
import { formatBytes, formatCount, formatValue, plural } from "../text/numbers";
import { formatSecond } from "../text/time";
import { type Child, h, notice, styled, type Tile, tiles } from "../widgets/dom";

const WARNING_DAYS = 14;
const URGENT_DAYS = 3;

export function diskOutlook(disk: StoreStatus["disk"]): Tile {
  const title = "Disk full in";
  const free = `${formatBytes(disk.freeBytes)} free`;
  const days = disk.daysUntilFull ?? 0;
  switch (disk.outlook) {
    case "unknown":
      return { title, figure: "Unknown", detail: `${free}; too little history` };
    case "steady":
      return { title, figure: "Never", detail: `${free}; use is steady` };
    case "full":
      return { title: "Disk", figure: "Full", detail: "Writes are refused", tone: "error" };
    case "filling": {
      const [count, unit] =
        days < 2 ? [24 * days, "hour"] : days < 1000 ? [days, "day"] : [days / 365, "year"];
      const whole = Math.floor(count);
      return {
        title,
        figure: whole === 0 ? "<1" : whole > 99 && unit === "year" ? "99+" : formatCount(whole),
        unit: whole <= 1 ? unit : `${unit}s`,
        detail: `${free}; ${formatBytes(disk.growthBytesPerDay ?? 0)} a day`,
        tone: days < URGENT_DAYS ? "error" : days < WARNING_DAYS ? "warning" : undefined,
      };
    }
  }
}

export function unjoinedPairNotice(label: string): HTMLElement {
  return notice(
    "warning",
    `Some up series differ only in the label "${label}". If it names the replicas of a `,
    "Prometheus pair, sums count everything twice: start Millrace with ",
    h("code", {}, `--query.replica-label=${label}`),
    ".",
  );
}

export function overview(store: StoreStatus): HTMLElement {
  const { ingest, head, memory } = store;
  return tiles([
    {
      title: "Ingest",
      figure: formatValue(ingest.samplesPerSecond, 3),
      unit: "samples/s",
      detail: `${formatValue(ingest.samples, 3)} in ${formatDuration(store.now - store.startTime, 1)} of uptime`,
    },
    {
      title: "Late samples",
      figure: formatValue(ingest.lateSamplesPerSecond, 3),
      unit: "samples/s",
      detail: `${formatValue(ingest.lateSamples, 3)} since the start`,
    },
    {
      title: "Active series",
      figure: formatCount(store.activeSeries),
      detail: `${formatValue(head.samples, 3)} samples in the head`,
    },
    {
      title: "Memory",
      figure: formatBytes(memory.residentBytes),
      detail: memory.budgetBytes
        ? `Of a budget of ${formatBytes(memory.budgetBytes)}`
        : "No budget",
    },
    diskOutlook(store.disk),
  ]);
}

export function retentionText({ timeMs, bytes, rules }: StoreStatus["retention"]): string {
  const limits = [
    timeMs > 0 && formatDuration(timeMs),
    bytes > 0 && formatBytes(bytes),
    rules > 0 && plural(rules, "rule"),
  ].filter(Boolean);
  return limits.length > 0 ? `Retention: ${limits.join(", ")}` : "Everything is kept";
}

export function pendingDeletionNotice(pending: StoreStatus["pendingDeletion"]): Child {
  return (
    pending &&
    notice(
      "warning",
      `The retention has changed. On ${formatSecond(pending.deletionTime)} it deletes about `,
      `${plural(pending.samples, "sample")} (${formatBytes(pending.bytes)}) from `,
      `${formatSecond(pending.minTime)} to ${formatSecond(pending.maxTime)}, of metrics such as `,
      `${pending.metrics.join(", ")}. To keep them, go back to the earlier retention before then: `,
      pending.earlierRetention.join("; "),
    )
  );
}

/** With a bucket, only a part of the blocks is on the disk, and of what waits to be freed. */
export function diskUse({ disk, partitions }: StoreStatus, cache?: BucketCache): Child {
  const blocks = cache ? cache.localBytes + cache.cachedBytes : disk.blockBytes;
  const allRemoved = partitions.reduce((sum, { removedBytes }) => sum + removedBytes, 0);
  const removed = allRemoved && Math.round(allRemoved * Math.min(blocks / disk.blockBytes, 1));
  const reserve = Math.min(disk.reserveBytes, disk.freeBytes);
  const others = disk.totalBytes - disk.freeBytes - blocks - disk.logBytes;
  const parts: [name: string, bytes: number, color: string][] = [
    ["Blocks", blocks - removed, "var(--series-0)"],
    ["To be freed", removed, "var(--series-3)"],
    ["WAL", disk.logBytes, "var(--series-1)"],
    ["Other files", Math.max(others, 0), "var(--faint)"],
    ["Free", disk.freeBytes - reserve, "var(--grid)"],
    ["Reserve", reserve, "var(--series-2)"],
  ];
  const segments = parts
    .filter(([, bytes]) => bytes > 0)
    .map(([, bytes, background]) => styled(h("span"), { background, "flex-grow": String(bytes) }));
  const key = parts.map(([name, bytes, color]) =>
    h("span", {}, swatch(color), h("span", { class: "muted" }, `${name} `), formatBytes(bytes)),
  );
  return [h("div", { class: "disk" }, segments), h("p", { class: "key" }, key)];
}
