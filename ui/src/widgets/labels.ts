import { isBareMetricName, type Label, labelNameText, METRIC_NAME, quote } from "../text/labels";
import { type Child, h } from "./dom";

/** Lets a long name wrap between its words. */
export function breakable(name: string): Child {
  return name.split(/(?<=_)(?=[^_])/).map((word, i) => [i > 0 && h("wbr"), word]);
}

/** The metric's name, then each label. */
export function labelList(labels: readonly Label[]): HTMLElement {
  const metric = labels.find(([name]) => name === METRIC_NAME)?.[1];
  const others = labels
    .filter(([name]) => name !== METRIC_NAME)
    .map(([name, value]) =>
      h("span", {}, h("span", { class: "muted" }, labelNameText(name), "="), quote(value)),
    );
  const parts = metric
    ? [h("b", {}, isBareMetricName(metric) ? breakable(metric) : quote(metric))]
    : [];
  const spaced = [...parts, ...others].flatMap((part, i) => [i > 0 && " ", part]);
  return h("span", { class: "labels" }, labels.length > 0 ? spaced : "{}");
}
