// The period that a view looks at: `range` and `end` in the address, and the controls for them.

import { type Address, type Changes, currentAddress, navigate } from "../shell/address";
import { formatDuration, parseDuration, SECOND } from "../text/duration";
import { formatTime, isoTime, parseTime, type Span } from "../text/time";
import { button, choices, h } from "./dom";

const DURATION_HINT = "Write a duration, such as 90s, 1h30m or 7d.";
const TIME_HINT = "Write a time, such as 2026-04-17 13:05, or nothing for now.";

function wholeSecondNow(): number {
  return Math.ceil(Date.now() / SECOND) * SECOND;
}

/** Throws if the address has a duration by that name, and it is not valid. */
export function durationIn(address: Address, name: string): number | undefined {
  const text = address.get(name);
  const duration = parseDuration(text);
  if (text && !duration) throw new Error(`The ${name} "${text}" is not valid. ${DURATION_HINT}`);
  return duration;
}

/** The changes to an address that show this span, in whole seconds. */
export function spanChanges([start, end]: Span): Changes {
  const last = Math.ceil(end / SECOND) * SECOND;
  const length = Math.max(last - Math.floor(start / SECOND) * SECOND, SECOND);
  return { range: formatDuration(length), end: isoTime(last) };
}

/** A text field whose `parse` gives the value for the address, or undefined for a bad text. */
function field(name: string, hint: string, parse: (text: string) => string | undefined) {
  const input = h("input", { name, autocomplete: "off", spellcheck: "false", title: hint });
  input.addEventListener("input", () => input.setCustomValidity(""));
  input.addEventListener("change", () => {
    const text = input.value.trim();
    const value = text && parse(text);
    input.setCustomValidity(value === undefined ? hint : "");
    if (value === undefined) input.reportValidity();
    else navigate({ [name]: value });
  });
  return input;
}

export function durationField(name: string): HTMLInputElement {
  return field(name, DURATION_HINT, (text) => (parseDuration(text) ? text : undefined));
}

export function setField(input: HTMLInputElement, text: string): void {
  input.value = text;
  input.setCustomValidity("");
}

export class PeriodControls {
  readonly element: HTMLElement;
  private readonly presets;
  private readonly range = durationField("range");
  private readonly end = field("end", TIME_HINT, (text) => {
    const time = parseTime(text);
    return text === "now" ? "" : time === undefined ? undefined : isoTime(time);
  });

  constructor(
    presets: string[],
    private readonly defaultMs: number,
  ) {
    const titles = Object.fromEntries(presets.map((preset) => [preset, preset]));
    this.presets = choices("Common ranges", titles, (range) => navigate({ range, step: "" }));
    this.end.placeholder = "now";
    const step = (title: string, text: string, onClick: () => void) =>
      button({ title, "aria-label": title }, onClick, text);
    this.element = h(
      "div",
      { class: "period" },
      this.presets.element,
      h("label", {}, "Range", this.range),
      h("label", {}, "Until", this.end),
      h(
        "div",
        { class: "choices" },
        step("Earlier", "‹", () => this.move(-0.5, -0.5)),
        step("Zoom out", "−", () => this.zoomOut()),
        step("Later", "›", () => this.move(0.5, 0.5)),
        step("Until now", "Now", () => navigate({ end: "" })),
      ),
    );
  }

  /** Throws if the address has a period that is not valid. */
  spanOf(address: Address): Span {
    const text = address.get("end");
    const end = text ? parseTime(text) : wholeSecondNow();
    if (end === undefined) throw new Error(`The end "${text}" is not valid. ${TIME_HINT}`);
    return [end - (durationIn(address, "range") ?? this.defaultMs), end];
  }

  show(address: Address): void {
    const range = address.get("range") || formatDuration(this.defaultMs);
    const end = parseTime(address.get("end"));
    this.presets.select(range);
    setField(this.range, range);
    setField(this.end, end === undefined ? address.get("end") : formatTime(end));
  }

  zoomOut(): void {
    this.move(-0.5, 0.5);
  }

  /** Moves each end by a share of the length, but not from the past into the future. */
  private move(startShare: number, endShare: number): void {
    const address = currentAddress();
    const now = wholeSecondNow();
    const end = parseTime(address.get("end")) ?? now;
    const length = parseDuration(address.get("range")) ?? this.defaultMs;
    const next = end + Math.round(endShare * length);
    navigate({
      range: formatDuration(length * (1 + endShare - startShare)),
      end: next >= now && end <= now ? "" : isoTime(next),
    });
  }
}
