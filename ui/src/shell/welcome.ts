// What an empty store shows: how to send it data.

import { poll, serverUrl } from "../api/client";
import { isWholeStore, type ScopeStatus, type StoreStatus, storeStatus } from "../api/status";
import { fill, h, notice } from "../widgets/dom";

const POLL_MS = 2000;

function yamlText(text: string): string {
  return /^[\w:/.%~@[\]-]+$/.test(text) ? text : JSON.stringify(text);
}

function prometheusConfig(store: StoreStatus | ScopeStatus): string {
  const writeUrl = (isWholeStore(store) ? store.writeUrl : null) ?? serverUrl("api/v1/write");
  const tenant = isWholeStore(store) ? undefined : store.tenants[0];
  const headers = tenant ? `    headers: {X-Scope-OrgID: ${JSON.stringify(tenant)}}\n` : "";
  return `remote_write:
  - url: ${yamlText(writeUrl)}
    send_native_histograms: true
${headers}`;
}

function copyable(text: string): HTMLElement {
  const code = h("pre", { tabindex: 0 }, text);
  const button = h("button", { "aria-live": "polite" }, "Copy");
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Plain HTTP has no clipboard, except on loopback.
      getSelection()?.selectAllChildren(code);
      button.textContent = "Selected: press Ctrl+C";
    }
  };
  button.addEventListener("click", () => void copy());
  return h("div", { class: "copyable" }, code, button);
}

function welcome(store: StoreStatus | ScopeStatus): HTMLElement {
  const refusal = store.refusals[0];
  return h(
    "section",
    { class: "card welcome" },
    h("h2", {}, "Nothing is stored yet"),
    h("p", {}, "Add this to ", h("code", {}, "prometheus.yml"), ", and reload Prometheus."),
    copyable(prometheusConfig(store)),
    h(
      "p",
      { class: "muted" },
      "Then give Grafana this page's address as a Prometheus data source. If this page asked you ",
      "to sign in, both need credentials too. For files and for Prometheus's own blocks, see ",
      h("code", {}, "millrace import --help"),
      ".",
    ),
    refusal && notice("warning", `A write from ${refusal.client} was refused: ${refusal.message}`),
    h("p", { class: "waiting" }, "Waiting for the first sample"),
  );
}

/** Keeps the welcome in `parent` up to date, until the store has something to show. */
export function welcomeUntil(
  parent: HTMLElement,
  hasData: (signal: AbortSignal) => Promise<boolean>,
  signal: AbortSignal,
): Promise<void> {
  let shownText = "";
  const show = (next: HTMLElement) => {
    // The same text again would only take the reader's selection away.
    if (next.textContent === shownText) return;
    shownText = next.textContent;
    fill(parent, next);
  };
  const step = async (attempt: AbortSignal) => {
    if (await hasData(attempt)) return true;
    show(welcome(await storeStatus(attempt)));
    return false;
  };
  return poll(
    step,
    (message) => show(notice("error", `${message} Trying again.`)),
    POLL_MS,
    signal,
  );
}
