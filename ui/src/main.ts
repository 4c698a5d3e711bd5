// Shows the view that the address names.

import { getData } from "./api/client";
import { CardinalityView } from "./cardinality/view";
import { QueryView } from "./query/view";
import { AlertsView } from "./rules/alerts_view";
import { RulesView } from "./rules/rules_view";
import {
  type Address,
  currentAddress,
  onAddressAmended,
  onAddressChange,
  type ViewName,
} from "./shell/address";
import { preferenceButtons } from "./shell/preferences";
import type { View } from "./shell/view";
import { StatusView } from "./status/view";
import { h } from "./widgets/dom";

function part(selector: string): Element {
  const found = document.querySelector(selector);
  if (!found) throw new Error(`index.html has no ${selector}`);
  return found;
}

function entry(name: ViewName, title: string, view: View) {
  return { title, view, link: h("a", { href: `#/${name}` }, title) };
}

const views = {
  query: entry("query", "Query", new QueryView()),
  alerts: entry("alerts", "Alerts", new AlertsView()),
  rules: entry("rules", "Rules", new RulesView()),
  cardinality: entry("cardinality", "Cardinality", new CardinalityView()),
  status: entry("status", "Status", new StatusView()),
};
let shown: (typeof views)[ViewName] | undefined;

function show(address: Address): void {
  const next = views[address.view];
  if (next !== shown) {
    shown?.view.hide();
    shown?.link.removeAttribute("aria-current");
    next.link.setAttribute("aria-current", "page");
    part("main").replaceChildren(h("h1", { class: "unseen" }, next.title), next.view.element);
    scrollTo(0, 0);
    shown = next;
  }
  // Coming back to a view finds it as it was left.
  next.link.href = address.href;
  document.title = [address.get("expr"), next.title, "Millrace"].filter(Boolean).join(" · ");
  next.view.show(address);
}

part("nav").append(...Object.values(views).map(({ link }) => link));
part(".preferences").append(...preferenceButtons(() => shown?.view.repaint()));
onAddressChange(show);
onAddressAmended((address) => (views[address.view].link.href = address.href));
show(currentAddress());

getData<{ revision: string }>("status/buildinfo").then(
  ({ revision }) => (part(".version").textContent = revision),
  () => undefined, // The view says why the server cannot be asked.
);
