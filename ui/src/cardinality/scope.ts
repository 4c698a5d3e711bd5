// The labels that narrow the view. The address has each as a `label` and a `value`.

import type { Address } from "../shell/address";
import type { Label } from "../text/labels";

export function scopeOf(address: Address): Label[] {
  const values = address.getAll("value");
  return address.getAll("label").map((name, i) => [name, values[i] ?? ""]);
}

function withScope(address: Address, scope: Label[]): Address {
  const label = scope.map(([name]) => name);
  return address.with({ label, value: scope.map(([, value]) => value), focus: "", limit: "" });
}

export function widened(address: Address, name: string): Address {
  const others = scopeOf(address).filter(([other]) => other !== name);
  return withScope(address, others);
}

export function narrowed(address: Address, label: Label): Address {
  return withScope(address, [...scopeOf(widened(address, label[0])), label]);
}
