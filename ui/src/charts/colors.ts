import { h, styled } from "../widgets/dom";

const SERIES_COLORS = 10;

/** A CSS colour, which follows the theme. */
export function seriesColor(index: number): string {
  return `var(--series-${index % SERIES_COLORS})`;
}

/** For a share of the largest count, from 0 to 1. */
export function heatColor(share: number): string {
  const [from, to, mix] = share < 0.5 ? ["low", "middle", share] : ["middle", "high", share - 0.5];
  return `color-mix(in oklab, var(--heat-${from}), var(--heat-${to}) ${mix * 200}%)`;
}

/** What a CSS colour is in the present theme. A canvas knows no variables. */
export function resolveColor(color: string): string {
  const probe = document.body.appendChild(styled(h("span"), { color }));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

export function swatch(color: string): HTMLElement {
  return styled(h("span", { class: "swatch" }), { background: color });
}
