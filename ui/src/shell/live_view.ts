import { LatestRequest, poll } from "../api/client";
import { formatSecond } from "../text/time";
import { fill, h, notice } from "../widgets/dom";
import type { View } from "./view";

/** A view that polls the server, and is dimmed whenever its figures may be old. */
export abstract class LiveView<Figures extends { now: number }> implements View {
  protected readonly panels = h("div", { class: "view", hidden: true });
  private readonly problem = h("div");
  private readonly waiting = h("p", { class: "placeholder" }, "Loading…");
  readonly element = h("div", { class: "view" }, this.problem, this.waiting, this.panels);

  private readonly request = new LatestRequest();
  private latest?: Figures;

  constructor(private readonly pauseMs: number) {
    // A page that is out of sight does not poll.
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden && this.element.isConnected) this.show();
    });
  }

  protected abstract load(signal: AbortSignal): Promise<Figures>;
  protected abstract paint(figures: Figures): void;

  show(): void {
    this.panels.classList.add("outdated");
    this.repaint();
    const step = async (signal: AbortSignal) => {
      this.latest = await this.load(signal);
      this.panels.classList.remove("outdated");
      fill(this.problem);
      this.repaint();
      return false;
    };
    const onFailure = (message: string) => this.showFailure(message);
    poll(step, onFailure, this.pauseMs, this.request.begin()).catch(() => undefined);
  }

  hide(): void {
    this.request.cancel();
  }

  repaint(): void {
    if (!this.latest) return;
    this.waiting.hidden = true;
    this.panels.hidden = false;
    this.paint(this.latest);
  }

  private showFailure(message: string): void {
    this.waiting.hidden = true;
    this.panels.classList.add("outdated");
    const age = this.latest ? ` The figures are from ${formatSecond(this.latest.now)}.` : "";
    const text = message + age;
    if (this.problem.textContent !== text) fill(this.problem, notice("error", text));
  }
}
