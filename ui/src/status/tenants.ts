// The table of what each tenant uses.

import type { TenantUsage } from "../api/status";
import { formatElapsed } from "../text/duration";
import { formatBytes, formatCount, plural } from "../text/numbers";
import { type Column, table } from "../widgets/table";

const MOST_ROWS = 200;

function figure(
  title: string,
  value: (tenant: TenantUsage) => number,
  format: (value: number) => string,
  optional = false,
): Column<TenantUsage> {
  const cell = (tenant: TenantUsage) => format(value(tenant));
  return { title, class: optional ? "number optional" : "number", cell };
}

export function tenantsText({ length }: TenantUsage[]): string {
  const shown = length > MOST_ROWS ? `The ${MOST_ROWS} largest of ` : "";
  return `${shown}${plural(length, "tenant")}. Totals are since the start`;
}

/** Those with the most series first. */
export function tenantList(tenants: TenantUsage[]): HTMLElement {
  return table<TenantUsage>(
    "Tenants",
    [
      { title: "Tenant", class: "wide", cell: ({ name }) => name },
      figure("Series", (t) => t.activeSeries, formatCount),
      figure("In blocks", (t) => t.blockBytes, formatBytes),
      figure("Samples", (t) => t.samples, formatCount),
      figure("Queries", (t) => t.queries, formatCount, true),
      figure("Query time", (t) => 1000 * t.querySeconds, formatElapsed),
      figure("Held back", (t) => t.limitedWrites + t.limitedQueries, formatCount, true),
    ],
    [...tenants].sort((a, b) => b.activeSeries - a.activeSeries).slice(0, MOST_ROWS),
  );
}
