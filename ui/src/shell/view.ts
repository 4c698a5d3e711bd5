import type { Address } from "./address";

export interface View {
  readonly element: HTMLElement;
  /** Called once `element` is in the document, and again for each change of the address. */
  show(address: Address): void;
  /** Draws what it holds again, in another theme or time zone. */
  repaint(): void;
  /** Stops its requests and timers. */
  hide(): void;
}
