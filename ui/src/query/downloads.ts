// A download has every series of the query, even where the page shows only the first.

import { type Answer, ask, askForArrow } from "../api/query";
import { isoTime } from "../text/time";
import { button, h } from "../widgets/dom";
import { csvOf } from "./csv";

const FORMATS: Record<string, (answer: Answer) => Promise<Blob>> = {
  CSV: async (answer) => {
    const whole = answer.truncated ? await ask(answer.question) : answer;
    return new Blob(csvOf(whole), { type: "text/csv" });
  },
  Arrow: (answer) => askForArrow(answer.question),
};

function save(file: Blob, name: string): void {
  const url = URL.createObjectURL(file);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

export function downloadButtons(answer: Answer, onError: (error: unknown) => void): HTMLElement {
  const stem = `millrace-${isoTime(answer.question.span[1]).replace(/[-:]/g, "")}`;
  const buttons = Object.entries(FORMATS).map(([format, fileOf]) => {
    const download = () => {
      if (element.ariaBusy) return;
      element.ariaBusy = "true";
      fileOf(answer)
        .then((file) => save(file, `${stem}.${format.toLowerCase()}`))
        .catch(onError)
        .finally(() => (element.ariaBusy = null));
    };
    const attributes = { "aria-label": `Download ${format}`, "data-key": format };
    const element = button(attributes, download, `↓ ${format}`);
    return element;
  });
  return h("div", { class: "choices" }, buttons);
}
