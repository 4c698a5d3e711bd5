import type uPlot from "uplot";

import { DAY, MINUTE } from "../text/duration";
import { formatTime } from "../text/time";
import { resolveColor } from "./colors";

function axisStyle(): uPlot.Axis {
  return {
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    stroke: resolveColor("var(--muted)"),
    grid: { stroke: resolveColor("var(--grid)"), width: 1 },
    ticks: { show: false },
  };
}

/** The clock, with the date under it wherever that changes; or only dates, for long steps. */
function timeTicks(times: number[], stepMs: number): string[] {
  let previousDate = "";
  return times.map((time) => {
    const [date = "", clock = ""] = formatTime(time).split(" ");
    if (stepMs >= DAY) return stepMs >= 28 * DAY ? date.slice(0, -3) : date;
    const below = date === previousDate ? "" : `\n${date}`;
    previousDate = date;
    return (stepMs >= MINUTE ? clock.slice(0, 5) : clock) + below;
  });
}

export function timeAxis(): uPlot.Axis {
  return {
    ...axisStyle(),
    size: 38,
    space: 74,
    values: (_plot, times, _axis, _space, stepMs) => timeTicks(times, stepMs),
  };
}

/** As wide as its longest text. */
export function valueAxis(format: (ticks: number[]) => string[]): uPlot.Axis {
  return {
    ...axisStyle(),
    space: 36,
    values: (_plot, ticks) => format(ticks),
    size: (_plot, texts: string[] | null) =>
      Math.max(34, 12 + 7 * Math.max(0, ...(texts ?? []).map((text) => text.length))),
  };
}
