// The one way in which the page makes elements. A string becomes a text node, never markup.

export type Child = Node | string | false | null | undefined | readonly Child[];
type Attributes = Record<string, string | number | boolean | undefined>;

function nodes(child: Child): (Node | string)[] {
  if (!child) return [];
  return typeof child === "string" || child instanceof Node ? [child] : child.flatMap(nodes);
}

/** An attribute that is false or undefined is left out. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** The policy forbids style attributes, but not this. */
export function styled<Target extends HTMLElement>(element: Target, style: Record<string, string>) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return element;
}

export function button(attributes: Attributes, onClick: (event: MouseEvent) => void, text: Child) {
  const element = h("button", attributes, text);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * Replaces an element's children, and keeps the keyboard's place: the focus goes back to its
 * element, else to the new one with the same `data-key`, else to the parent.
 */
export function fill(parent: HTMLElement, ...children: Child[]): void {
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && parent.contains(focused);
  parent.replaceChildren(...nodes(children));
  if (!hadFocus) return;
  const twin = [...parent.querySelectorAll<HTMLElement>("[data-key]")].find(
    (element) => element.dataset.key === focused.dataset.key,
  );
  const next = focused.isConnected ? focused : (twin ?? parent);
  if (next === parent) parent.tabIndex = -1;
  next.focus({ preventScroll: true });
}

/** For what is polled: leaves alone a text that the reader is selecting, and marks it as held. */
export function refresh(parent: HTMLElement, ...children: Child[]): void {
  const selection = getSelection();
  const isHeld = selection?.type === "Range" && parent.contains(selection.anchorNode);
  parent.classList.toggle("held", isHeld);
  if (!isHeld) fill(parent, children);
}

export function badge(name: string, tone: "good" | "quiet" | "warning" | "error"): HTMLElement {
  return h("span", { class: `badge ${tone}` }, name.replaceAll("_", " "));
}

export function notice(kind: "error" | "warning" | "info", ...text: Child[]): HTMLElement {
  return h("p", { class: `notice ${kind}`, role: kind === "error" && "alert" }, text);
}

export function placeholder(...text: Child[]): HTMLElement {
  return h("p", { class: "placeholder" }, text);
}

export function card(title: string, aside: Child, ...body: Child[]): HTMLElement {
  const header = h("header", {}, h("h2", {}, title), h("span", { class: "muted" }, aside));
  return h("section", { class: "card", "aria-label": title }, header, body);
}

export interface Tile {
  title: string;
  figure: string;
  unit?: string;
  detail: Child;
  tone?: "warning" | "error";
}

export function tiles(all: Tile[]): HTMLElement {
  const tile = ({ title, figure, unit, detail, tone }: Tile) =>
    h(
      "div",
      { class: "card tile", "data-tone": tone, role: "group", "aria-label": title },
      h("div", { class: "muted" }, title),
      h("div", { class: "figure" }, figure, unit && h("small", {}, ` ${unit}`)),
      h("div", { class: "muted detail" }, detail),
    );
  return h("div", { class: "tiles" }, all.map(tile));
}

/** A row of buttons of which one is pressed. */
export function choices<Key extends string>(
  label: string,
  titles: Record<Key, string>,
  choose: (key: Key) => void,
) {
  const buttons = (Object.keys(titles) as Key[]).map((key) =>
    button({ value: key }, () => choose(key), titles[key]),
  );
  return {
    element: h("div", { class: "choices", role: "group", "aria-label": label }, buttons),
    select(key: string | undefined): void {
      for (const one of buttons) one.setAttribute("aria-pressed", String(one.value === key));
    },
  };
}
