// The controls above a list of rules or alerts. They change the address, and load nothing.

import { amend, currentAddress } from "../shell/address";
import { formatCount } from "../text/numbers";
import { type Child, choices, h } from "../widgets/dom";

const FIRST_ROWS = 100;
const MOST_ROWS = 2500;

export class Filters {
  private readonly search = h("input", { type: "search", spellcheck: "false" });
  readonly element = h("div", { class: "period filters" }, this.search);
  private readonly selectors: (() => void)[] = [];

  constructor(
    hint: string,
    private readonly changed: () => void,
  ) {
    this.search.placeholder = this.search.ariaLabel = hint;
    this.search.addEventListener("input", () => this.set("q", this.search.value));
  }

  /** Adds buttons for a parameter, whose default is the first. Returns a reader of the choice. */
  choice<Key extends string>(parameter: string, label: string, titles: Record<Key, string>) {
    const keys = Object.keys(titles) as [Key, ...Key[]];
    const chosen = () => currentAddress().oneOf(parameter, keys) ?? keys[0];
    const buttons = choices(label, titles, (key) => this.set(parameter, key));
    this.element.append(h("div", { class: "labelled" }, label, buttons.element));
    this.selectors.push(() => buttons.select(chosen()));
    return chosen;
  }

  show(): void {
    const address = currentAddress();
    if (this.search.value !== address.get("q")) this.search.value = address.get("q");
    for (const select of this.selectors) select();
  }

  /** Tests whether a text has every word of the search. It makes the text only if there are any. */
  matcher(): (text: () => string) => boolean {
    const words = currentAddress().get("q").toLowerCase().split(/\s+/).filter(Boolean);
    return (text) => {
      const lower = words.length > 0 ? text().toLowerCase() : "";
      return words.every((word) => lower.includes(word));
    };
  }

  private set(parameter: string, value: string): void {
    amend({ [parameter]: value, limit: "" });
    this.changed();
  }
}

/** How many rows of a list the address asks for. */
export function rowLimit(): number {
  return currentAddress().count("limit", FIRST_ROWS, MOST_ROWS);
}

/** Under a list that is cut at `rowLimit`. */
export function moreRows(total: number): Child {
  const shown = rowLimit();
  const { href } = currentAddress().with({ limit: String(Math.min(5 * shown, MOST_ROWS)) });
  return (
    total > shown &&
    h(
      "p",
      { class: "more muted" },
      `${formatCount(shown)} of ${formatCount(total)}. `,
      shown < MOST_ROWS
        ? h("a", { href, "data-key": "more" }, "Show more")
        : "Filter to see the others.",
    )
  );
}
