import { LatestRequest, messageOf } from "../api/client";
import { type Address, amend, type Changes, currentAddress, navigate } from "../shell/address";
import type { View } from "../shell/view";
import { HOUR } from "../text/duration";
import type { Span } from "../text/time";
import { button, choices, fill, h, notice } from "../widgets/dom";
import { durationField, PeriodControls, setField, spanChanges } from "../widgets/period";
import { downloadButtons } from "./downloads";
import { Editor } from "./editor";
import { firstQuery } from "./first_query";
import { chosenDisplay, DISPLAYS, load, type Result } from "./load";
import { ResultPane, summary } from "./result_pane";
import { showStart } from "./start";

const EDITED = "This result is for the text before your edit. Press Run to update it.";

export class QueryView implements View {
  readonly element: HTMLElement;
  private readonly request = new LatestRequest();
  private readonly period = new PeriodControls(["15m", "1h", "6h", "1d", "7d", "30d", "1y"], HOUR);
  private readonly step = durationField("step");
  private readonly editor = new Editor(
    () => this.run(),
    () => this.markDraft(),
    () => this.span,
  );
  private readonly displays = choices("Display", DISPLAYS, (show) => this.run({ show, limit: "" }));
  private readonly pane = new ResultPane({
    to: (span) => navigate({ ...spanChanges(span), step: "" }),
    out: () => this.period.zoomOut(),
  });

  private readonly stop = button({ hidden: true }, () => this.cancel(), "Stop");
  private readonly problem = h("div");
  private readonly summary = h("span", { class: "summary muted", role: "status" });
  private readonly downloads = h("div");
  private readonly draft = h("div");
  private readonly body = h("div", { class: "body" });
  private readonly output = h(
    "section",
    { class: "card output", "aria-label": "Result" },
    h("header", {}, this.displays.element, this.summary, this.stop, this.downloads),
    this.draft,
    this.body,
  );
  private readonly start = h("div");

  private span: Span = [Date.now() - HOUR, Date.now()];
  /** The expression of the address. The editor may hold a draft that differs. */
  private expr?: string;
  private result?: Result;

  constructor() {
    this.step.placeholder = "auto";
    this.period.element.append(h("label", {}, "Step", this.step));
    const run = button({ class: "primary" }, () => this.run(), "Run");
    this.element = h(
      "div",
      { class: "view query" },
      h("div", { class: "ask" }, this.editor.element, run),
      this.problem,
      this.period.element,
      this.output,
      this.start,
    );
    document.addEventListener("keydown", (event) => {
      const isTyping =
        event.target === this.editor.element || event.target instanceof HTMLInputElement;
      if (event.key !== "/" || isTyping || !this.element.isConnected) return;
      event.preventDefault();
      this.editor.focus();
    });
  }

  show(address: Address): void {
    const expr = address.get("expr");
    // A touch screen's keyboard would cover the list of metrics.
    if (this.expr === undefined && !expr && matchMedia("(pointer: fine)").matches)
      this.editor.focus();
    if (expr !== this.expr) {
      this.editor.text = this.expr = expr;
      scrollTo(0, 0);
    }
    this.period.show(address);
    setField(this.step, address.get("step"));
    this.displays.select(chosenDisplay(address) ?? this.result?.display ?? "graph");
    this.output.hidden = !expr && !address.get("metric");
    fill(this.start);
    fill(this.problem);
    this.editor.showFault(expr, "");
    void this.load(address, this.request.begin());
  }

  repaint(): void {
    this.period.show(currentAddress());
    this.showResult(this.result);
  }

  hide(): void {
    this.request.cancel();
  }

  /** Runs what the editor holds. */
  private run(changes: Changes = {}): void {
    const expr = this.editor.text.trim() && this.editor.text;
    const keepsTable = chosenDisplay(currentAddress()) === "table";
    const fresh: Changes =
      expr === this.expr ? {} : { limit: "", pick: "", show: keepsTable ? "table" : "" };
    navigate({ expr, metric: "", type: "", ...fresh, ...changes });
  }

  private cancel(): void {
    this.request.cancel();
    this.showResult(undefined);
    this.setBusy(false);
    this.summary.textContent = "Stopped";
    this.editor.focus();
  }

  private async load(address: Address, signal: AbortSignal): Promise<void> {
    const expr = address.get("expr");
    try {
      this.span = this.period.spanOf(address);
      const metric = address.get("metric");
      this.setBusy(expr !== "" || metric !== "");
      if (metric) {
        const changes = await firstQuery(metric, address.get("type"), this.span, signal);
        signal.throwIfAborted();
        amend({ ...changes, metric: "", type: "", pick: "" });
        navigate({});
        return;
      }
      this.showResult(expr ? await load(address, this.span, signal) : undefined);
      if (!expr) await showStart(this.start, address, signal);
    } catch (error) {
      if (signal.aborted) return;
      // An older result would pass for this query's.
      this.showResult(undefined);
      this.showProblem(error);
      this.editor.showFault(expr, messageOf(error));
    } finally {
      if (!signal.aborted) this.setBusy(false);
    }
  }

  private setBusy(busy: boolean): void {
    this.output.ariaBusy = String(busy);
    this.stop.hidden = !busy;
    this.markDraft();
  }

  /** A result that is not the one for the editor's text is dimmed, and cannot be downloaded. */
  private markDraft(): void {
    const isBusy = this.output.ariaBusy === "true";
    const isEdited = this.result !== undefined && this.editor.text.trim() !== this.expr?.trim();
    if (isEdited !== this.draft.hasChildNodes())
      fill(this.draft, isEdited && notice("warning", EDITED));
    this.body.classList.toggle("outdated", isEdited);
    for (const one of this.downloads.querySelectorAll("button")) one.disabled = isEdited || isBusy;
  }

  private showProblem(error: unknown): void {
    fill(
      this.problem,
      notice("error", messageOf(error).replace(/^invalid parameter "query": /, "")),
    );
  }

  private showResult(result: Result | undefined): void {
    this.result = result;
    if (result) this.displays.select(result.display);
    fill(this.summary, result && summary(result));
    const hasData = result && result.answer.series.length > 0;
    fill(this.downloads, hasData && downloadButtons(result.answer, (e) => this.showProblem(e)));
    fill(this.body, result && this.pane.render(result));
    this.markDraft();
  }
}
