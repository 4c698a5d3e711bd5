// The values of an instant query, exactly as the server gives them.

import { type Answer, type Histogram, parseValue, type Point, type Series } from "../api/query";
import { selectorText } from "../text/labels";
import { plural } from "../text/numbers";
import { formatTime } from "../text/time";
import { type Child, h } from "../widgets/dom";
import { labelList } from "../widgets/labels";
import { table } from "../widgets/table";

type Sample = Point<string | Histogram>;

/** Makes its body when it is opened: a range may hold many thousands of samples. */
function folded(summary: string, body: () => Child): HTMLElement {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(h("div", {}, body())), { once: true });
  return details;
}

function valueText(value: Sample[1]): Child {
  if (typeof value === "string") return value;
  return folded(`count ${value.count}, sum ${value.sum}`, () =>
    (value.buckets ?? []).map(([rule, lower, upper, count]) => {
      const interval = `${"([(["[rule] ?? ""}${lower}, ${upper}${"]))]"[rule] ?? ""}`;
      return h("div", {}, h("span", { class: "muted" }, `${interval} `), count);
    }),
  );
}

function samplesOf({ floats, histograms }: Series): Sample[] {
  return [...floats, ...histograms].sort(([a], [b]) => a - b);
}

function rangeText(samples: Sample[]): Child {
  return folded(plural(samples.length, "sample"), () =>
    samples.map(([time, value]) =>
      h("div", {}, h("span", { class: "muted" }, `${formatTime(time)} `), valueText(value)),
    ),
  );
}

function lastNumber(series: Series): number {
  const value = samplesOf(series).at(-1)?.[1] ?? "NaN";
  return parseValue(typeof value === "string" ? value : value.count);
}

export function valueTable({ type, series }: Answer): HTMLElement {
  const hasLabels = type === "matrix" || type === "vector";
  return table<Series>(
    "Result",
    [
      {
        title: "Series",
        class: "wide",
        cell: ({ labels }) => (hasLabels ? labelList(Object.entries(labels)) : type),
        sortKey: ({ labels }) => selectorText(Object.entries(labels)),
      },
      {
        title: "Value",
        class: type === "string" ? "wide exact" : "number exact",
        cell: (one) =>
          type === "matrix"
            ? rangeText(samplesOf(one))
            : samplesOf(one).map(([, value]) => valueText(value)),
        sortKey: lastNumber,
      },
    ],
    series,
  );
}
