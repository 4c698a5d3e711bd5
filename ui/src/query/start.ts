import { getData } from "../api/client";
import type { Metadata } from "../api/metadata";
import type { Address } from "../shell/address";
import { welcomeUntil } from "../shell/welcome";
import { fill } from "../widgets/dom";
import { metricList } from "./metric_list";

/** Fills `parent` with the list of metrics; or with the welcome, until the store has one. */
export async function showStart(parent: HTMLElement, address: Address, signal: AbortSignal) {
  let names: string[] = [];
  const findNames = async (attempt: AbortSignal) => {
    names = await getData<string[]>("label/__name__/values", {}, attempt);
    return names.length > 0;
  };
  if (!(await findNames(signal))) await welcomeUntil(parent, findNames, signal);
  const metadata = await getData<Metadata>("metadata", { limit_per_metric: 1 }, signal);
  fill(parent, metricList(names, metadata, address));
}
