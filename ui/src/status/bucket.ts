// The bucket: what a lost disk would lose, and how much of the store is also local.

import type { BucketCache, BucketStatus } from "../api/copies";
import { formatSeconds, SECOND } from "../text/duration";
import { formatBytes, plural } from "../text/numbers";
import { formatSecond } from "../text/time";
import { badge, type Child, h, notice, type Tile, tiles } from "../widgets/dom";

/** The most that is promised. */
const NORMAL_LAG_SECONDS = 20;

const TONES = {
  starting: "quiet",
  shipping: "good",
  catching_up: "warning",
  failing: "error",
  replaced: "error",
} as const;

export function bucketNotices({ state, error, cache }: BucketStatus): Child {
  const damaged = cache?.damagedBlocks ?? 0;
  return [
    state === "failing" && notice("error", `New data is not reaching the bucket: ${error}`),
    state === "replaced" &&
      notice(
        "error",
        `Another server has taken over the bucket, so this one refuses writes: ${error}`,
      ),
    damaged > 0 &&
      notice(
        "error",
        `Damaged or missing in the bucket: ${plural(damaged, "block")}. The log has the names.`,
      ),
  ];
}

export function bucketText({ bucket, state }: BucketStatus): Child {
  return [h("code", {}, bucket), " ", badge(state, TONES[state])];
}

function moment(time: number): HTMLElement {
  return h("span", { class: "time" }, formatSecond(time));
}

function restoreTile(since: number, now: number): Tile {
  const title = "Restore points";
  if (since === 0) return { title, figure: "None", detail: "They begin with the first upload" };
  return {
    title,
    figure: formatSeconds((now - since) / SECOND),
    detail: ["Since ", moment(since)],
  };
}

function cacheTile({ localBytes, cachedBytes, limitBytes, remoteBytes }: BucketCache): Tile {
  const limit = limitBytes > 0 ? `Of ${formatBytes(limitBytes)}; ` : "";
  return {
    title: "Local copy",
    figure: formatBytes(localBytes + cachedBytes),
    detail: `${limit}${formatBytes(remoteBytes)} only in the bucket`,
  };
}

export function bucketFigures(bucket: BucketStatus, now: number): HTMLElement {
  const { lagSeconds, lastShippedMs, restorableSinceMs, pendingBlocks, pendingBytes } = bucket;
  return tiles([
    {
      title: "Lag",
      figure: formatSeconds(lagSeconds),
      detail: lastShippedMs > 0 ? ["Last upload ", moment(lastShippedMs)] : "No upload yet",
      tone: lagSeconds > NORMAL_LAG_SECONDS ? "warning" : undefined,
    },
    {
      title: "Uploaded blocks",
      figure: formatBytes(bucket.blockBytes - pendingBytes),
      detail:
        pendingBlocks > 0
          ? `${plural(pendingBlocks, "block")} to go, with ${formatBytes(pendingBytes)}`
          : plural(bucket.blocks, "block"),
    },
    ...(bucket.cache ? [cacheTile(bucket.cache)] : []),
    restoreTile(restorableSinceMs, now),
  ]);
}
