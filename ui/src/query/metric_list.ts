// What Query shows before there is an expression: the store's metrics, each a click from a graph.

import { type Metadata, typeText } from "../api/metadata";
import type { Address } from "../shell/address";
import { formatCount, plural } from "../text/numbers";
import { card, fill, h, placeholder } from "../widgets/dom";
import { breakable } from "../widgets/labels";
import { table } from "../widgets/table";

const MOST_ROWS = 100;

interface Metric {
  name: string;
  type: string;
  help: string;
}

function describe(name: string, metadata: Map<string, Metadata[string]>): Metric {
  const family = name.replace(/_(bucket|count|sum|total)$/, "");
  const { type = "", help = "" } = (metadata.get(name) ?? metadata.get(family))?.[0] ?? {};
  return { name, type: typeText(type), help };
}

export function metricList(names: string[], metadata: Metadata, address: Address): HTMLElement {
  const known = new Map(Object.entries(metadata));
  const metrics = names.map((name) => describe(name, known));
  const link = ({ name, type }: Metric) =>
    h("a", { href: address.with({ metric: name, type }).href }, breakable(name));

  const list = h("div");
  const filter = h("input", {
    type: "search",
    "aria-label": "Filter the metrics",
    placeholder: `Filter ${plural(names.length, "metric")}`,
  });
  const update = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = metrics.filter(({ name, help }) => {
      const text = `${name} ${help}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const rest = found.length - MOST_ROWS;
    const rows = table<Metric>(
      "Metrics",
      [
        { title: "Name", class: "metric", cell: link },
        { title: "Type", class: "muted optional", cell: ({ type }) => type },
        { title: "Help", class: "muted optional help", cell: ({ help }) => help },
      ],
      found.slice(0, MOST_ROWS),
    );
    fill(
      list,
      found.length > 0 ? rows : placeholder("No metric has those words."),
      rest > 0 && h("p", { class: "more muted" }, `${formatCount(rest)} more: filter to see them.`),
    );
  };
  filter.addEventListener("input", update);
  update();
  return card("Metrics", filter, list);
}
