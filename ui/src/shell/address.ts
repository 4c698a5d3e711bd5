// All state that a link should share is in the fragment, as in "#/query?expr=up&range=6h". The
// fragment has no limit on its length, and never reaches a proxy's log.

const VIEW_NAMES = ["query", "alerts", "rules", "cardinality", "status"] as const;
export type ViewName = (typeof VIEW_NAMES)[number];

/** A list repeats its parameter. An empty text removes it. */
export type Changes = Record<string, string | readonly string[]>;

/** Immutable. */
export class Address {
  constructor(
    readonly view: ViewName,
    private readonly parameters = new URLSearchParams(),
  ) {}

  /** Empty if it is absent. */
  get(name: string): string {
    return this.parameters.get(name) ?? "";
  }

  getAll(name: string): string[] {
    return this.parameters.getAll(name);
  }

  oneOf<Choice extends string>(name: string, choices: readonly Choice[]): Choice | undefined {
    return choices.find((choice) => choice === this.get(name));
  }

  /** A whole number from 1 to `most`. */
  count(name: string, fallback: number, most: number): number {
    return /^[1-9]\d*$/.test(this.get(name)) ? Math.min(Number(this.get(name)), most) : fallback;
  }

  with(changes: Changes): Address {
    const parameters = new URLSearchParams(this.parameters);
    for (const [name, values] of Object.entries(changes)) {
      parameters.delete(name);
      for (const value of values === "" ? [] : [values].flat()) parameters.append(name, value);
    }
    return new Address(this.view, parameters);
  }

  get href(): string {
    const query = this.parameters.toString().replaceAll("%3A", ":");
    return `#/${this.view}${query && "?"}${query}`;
  }
}

export function currentAddress(): Address {
  const [, name, query] = /^#\/(\w*)\??(.*)/.exec(location.hash) ?? [];
  const view = VIEW_NAMES.find((known) => known === name) ?? "query";
  return new Address(view, new URLSearchParams(query));
}

export function onAddressChange(listener: (address: Address) => void): void {
  addEventListener("hashchange", () => listener(currentAddress()));
}

/** Changes the current address. Without a change, the view still loads its data again. */
export function navigate(changes: Changes): void {
  const current = currentAddress();
  const { href } = current.with(changes);
  if (href !== current.href) history.pushState(null, "", href);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

const AMENDED = "addressamended";

/** Notes in the address what the view shows already: nothing is loaded, and Back skips it. */
export function amend(changes: Changes): Address {
  const next = currentAddress().with(changes);
  history.replaceState(null, "", next.href);
  dispatchEvent(new Event(AMENDED));
  return next;
}

export function onAddressAmended(listener: (address: Address) => void): void {
  addEventListener(AMENDED, () => listener(currentAddress()));
}

export function queryLink(changes: Changes): string {
  return new Address("query").with(changes).href;
}
