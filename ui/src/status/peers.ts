// Each peer, how far this node may be behind it, and what it has taken from it.

import type { Peer, PeersStatus } from "../api/copies";
import { formatSeconds } from "../text/duration";
import { formatBytes, formatCount, plural } from "../text/numbers";
import { formatSecond } from "../text/time";
import { badge, type Child, h, notice } from "../widgets/dom";
import { table } from "../widgets/table";

const TONES = {
  starting: "quiet",
  "in-sync": "good",
  repairing: "warning",
  unreachable: "error",
  refused: "error",
  failed: "error",
} as const;

function isDown({ state }: Peer): boolean {
  return TONES[state] === "error";
}

export function peerNotices({ ready, peers, unconfirmedDeletes }: PeersStatus): Child {
  return [
    !ready &&
      notice(
        "warning",
        "This node lacks data that a peer has. It is not ready until it has caught up.",
      ),
    ready &&
      peers.every(isDown) &&
      notice(
        "warning",
        "This node can compare itself with no peer. It serves what it has, which may have gaps.",
      ),
    unconfirmedDeletes > 0 &&
      notice("info", `A peer has yet to confirm ${plural(unconfirmedDeletes, "delete")}.`),
  ];
}

export function peersText({ group, mendedBlocks }: PeersStatus): string {
  const mended = mendedBlocks > 0 ? `${plural(mendedBlocks, "damaged block")} mended. ` : "";
  return `Group ${group}. ${mended}Totals are since the start`;
}

function repairs({ repaired }: Peer): string {
  const counts: [count: number, one: string, many?: string][] = [
    [repaired.samples, "sample"],
    [repaired.exemplars, "exemplar"],
    [repaired.metadata, "metadata entry", "metadata entries"],
    [repaired.deletes, "delete"],
    [repaired.replaced, "value replaced", "values replaced"],
  ];
  const texts = counts.filter(([count]) => count > 0).map((words) => plural(...words));
  return texts.length > 0 ? `Repaired: ${texts.join(", ")}` : "Nothing repaired";
}

function description(peer: Peer): Child {
  const { url, error, lastContact } = peer;
  const contact = lastContact > 0 ? `Last reached ${formatSecond(lastContact)}` : "Never reached";
  return [
    h("code", {}, url),
    h("div", { class: "muted" }, repairs(peer), isDown(peer) && `. ${contact}`),
    error && h("div", { class: "fault" }, error),
  ];
}

/** Without a complete comparison, nobody knows the lag. */
function lag({ lastSync, lagSeconds }: Peer): Child {
  if (lastSync === 0) return "Unknown";
  return h("span", { title: `Last in sync ${formatSecond(lastSync)}` }, formatSeconds(lagSeconds));
}

export function peerList({ peers }: PeersStatus): HTMLElement {
  return table<Peer>(
    "Peers",
    [
      { title: "Peer", class: "wide", cell: description },
      { title: "State", cell: ({ state }) => badge(state.replace("-", " "), TONES[state]) },
      { title: "Lag", class: "number", cell: lag },
      {
        title: "Conflicts",
        class: "number optional",
        cell: (p) => formatCount(p.repaired.conflicts),
      },
      { title: "Received", class: "number optional", cell: (p) => formatBytes(p.receivedBytes) },
    ],
    peers,
  );
}
