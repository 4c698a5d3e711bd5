import { card, type Child, fill, h, refresh } from "./dom";

/** A card whose frame stays while its contents are polled, and with it the reader's place. */
export class Panel {
  readonly element: HTMLElement;
  private readonly aside = h("span");
  private readonly body = h("div", { class: "scrolls" });

  constructor(title: string) {
    this.element = card(title, this.aside, this.body);
  }

  show(aside: Child, body: Child): void {
    fill(this.aside, aside);
    refresh(this.body, body);
  }
}
