// The state of the data's other copies: the peers and the bucket. A time of 0 means never.

import { getData } from "./client";

export interface Peer {
  url: string;
  state: "starting" | "in-sync" | "repairing" | "unreachable" | "refused" | "failed";
  error: string;
  lastContact: number;
  lastSync: number;
  lagSeconds: number;
  receivedBytes: number;
  repaired: Record<
    "samples" | "exemplars" | "metadata" | "deletes" | "replaced" | "conflicts",
    number
  >;
}

export interface PeersStatus {
  group: string;
  ready: boolean;
  unconfirmedDeletes: number;
  mendedBlocks: number;
  peers: Peer[];
}

export interface BucketCache {
  localBytes: number;
  cachedBytes: number;
  limitBytes: number;
  remoteBytes: number;
  remoteBlocks: number;
  damagedBlocks: number;
}

export interface BucketStatus {
  enabled: true;
  bucket: string;
  state: "starting" | "shipping" | "catching_up" | "failing" | "replaced";
  error: string;
  lagSeconds: number;
  lastShippedMs: number;
  restorableSinceMs: number;
  blocks: number;
  blockBytes: number;
  pendingBlocks: number;
  pendingBytes: number;
  cache?: BucketCache;
}

/** Each is absent if the server has none. */
export interface Copies {
  peers?: PeersStatus;
  bucket?: BucketStatus;
}

/** Not for a tenant. */
export async function copiesStatus(signal: AbortSignal): Promise<Copies> {
  const [peers, bucket] = await Promise.all([
    getData<PeersStatus>("status/peers", {}, signal),
    getData<BucketStatus | { enabled: false }>("status/bucket", {}, signal),
  ]);
  return {
    peers: peers.peers.length > 0 ? peers : undefined,
    bucket: bucket.enabled ? bucket : undefined,
  };
}
