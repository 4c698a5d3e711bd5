// Marks the place in the editor that an error of the server names.

import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView } from "@codemirror/view";

/** The word at the "line:column" of a parse error. The column counts bytes of UTF-8. */
export function faultRange(expr: string, message: string): [number, number] | undefined {
  const [, line, column] = /(\d+):(\d+): parse error/.exec(message) ?? [];
  const lines = expr.split("\n");
  const bytes = new TextEncoder().encode(lines[Number(line) - 1]);
  if (!line || Number(line) > lines.length || expr.trim() === "") return undefined;
  const before = new TextDecoder().decode(bytes.subarray(0, Number(column) - 1));
  const offset = [...lines.slice(0, Number(line) - 1), before].join("\n").length;
  const from = Math.min(offset, expr.trimEnd().length - 1);
  return [from, from + (/^(\w+|[^])/u.exec(expr.slice(from))?.[0].length ?? 1)];
}

export const setFault = StateEffect.define<[number, number] | undefined>();

/** Lasts until the next edit. */
export const faultMark = StateField.define({
  create: () => Decoration.none,
  update(marks, transaction) {
    const effect = transaction.effects.find((one) => one.is(setFault));
    if (!effect) return transaction.docChanged ? Decoration.none : marks;
    const mark = Decoration.mark({ class: "cm-fault" });
    return effect.value ? Decoration.set(mark.range(...effect.value)) : Decoration.none;
  },
  provide: (field) => EditorView.decorations.from(field),
});
