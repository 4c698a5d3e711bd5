import { getData, pause } from "../api/client";
import type { Metadata } from "../api/metadata";
import { storeStatus } from "../api/status";
import type { Address } from "../shell/address";
import { welcome } from "../shell/welcome";
import { fill } from "../widgets/dom";
import { metricList } from "./metric_list";

const POLL_MS = 2000;

/** Fills `parent` with the list of metrics; or with the welcome, until the store has one. */
export async function showStart(parent: HTMLElement, address: Address, signal: AbortSignal) {
  let shownText: string | null = null;
  for (;;) {
    const names = await getData<string[]>("label/__name__/values", {}, signal);
    if (names.length > 0) {
      const metadata = await getData<Metadata>("metadata", { limit_per_metric: 1 }, signal);
      fill(parent, metricList(names, metadata, address));
      return;
    }
    const next = welcome(await storeStatus(signal));
    // The same text again would only take the reader's selection away.
    if (next.textContent !== shownText) {
      shownText = next.textContent;
      fill(parent, next);
    }
    await pause(POLL_MS, signal);
  }
}
