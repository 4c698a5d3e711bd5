// The theme and the time zone belong to the reader, so the browser keeps them, and not the address.

import { useUtc } from "../text/time";
import { h } from "../widgets/dom";

interface Preference {
  name: string;
  /** The first is the default. */
  choices: [string, ...string[]];
  apply(choice: string): void;
}

const PREFERENCES: Preference[] = [
  { name: "Time", choices: ["Local", "UTC"], apply: (choice) => useUtc(choice === "UTC") },
  {
    name: "Theme",
    choices: ["Auto", "Light", "Dark"],
    apply: (choice) => (document.documentElement.dataset.theme = choice.toLowerCase()),
  },
];

function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined; // The browser forbids it, so a choice lasts until the page is closed.
  }
}

function cyclingButton(preference: Preference, changed: () => void): HTMLElement {
  const { name, choices } = preference;
  const key = `millrace.${name.toLowerCase()}`;
  const saved = withStorage((storage) => storage.getItem(key));
  let choice = choices.find((known) => known === saved) ?? choices[0];

  const button = h("button", { class: "quiet" });
  const apply = () => {
    preference.apply(choice);
    button.replaceChildren(h("span", { class: "muted" }, `${name} `), choice);
  };
  button.addEventListener("click", () => {
    choice = choices[choices.indexOf(choice) + 1] ?? choices[0];
    withStorage((storage) => storage.setItem(key, choice));
    apply();
    changed();
  });
  apply();
  return button;
}

/** Applies the saved choices, and calls `changed` whenever the page's look changes. */
export function preferenceButtons(changed: () => void): HTMLElement[] {
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changed);
  return PREFERENCES.map((preference) => cyclingButton(preference, changed));
}
