import {
  acceptCompletion,
  autocompletion,
  closeBrackets,
  closeBracketsKeymap,
  closeCompletion,
  moveCompletionSelection,
  selectedCompletion,
} from "@codemirror/autocomplete";
import {
  defaultKeymap,
  history,
  historyKeymap,
  insertNewlineAndIndent,
} from "@codemirror/commands";
import { bracketMatching, forceParsing, syntaxTreeAvailable } from "@codemirror/language";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { PromQLExtension } from "@prometheus-io/codemirror-promql";

import type { Span } from "../text/time";
import { h } from "../widgets/dom";
import { storeCompletion } from "./completion";
import { editorTheme } from "./editor_theme";
import { faultMark, faultRange, setFault } from "./fault";

/** Tab takes the first suggestion unless another is chosen. With none, it leaves the editor. */
function acceptSuggestion(view: EditorView): boolean {
  if (!selectedCompletion(view.state)) moveCompletionSelection(true)(view);
  return acceptCompletion(view);
}

/** A busy machine parses only a part at once, and the linter would take the rest for missing. */
const parseWhole = EditorView.updateListener.of(({ view, state, docChanged }) => {
  if (docChanged && !syntaxTreeAvailable(state)) forceParsing(view, state.doc.length, 2000);
});

export class Editor {
  readonly element = h("div", { class: "editor" });
  private readonly view: EditorView;

  /** Suggestions come from the series within `span`. */
  constructor(run: () => void, changed: () => void, span: () => Span) {
    const runNow = (view: EditorView) => {
      closeCompletion(view);
      run();
      return true;
    };
    // In a shadow root CodeMirror needs no <style> element, which the policy would refuse.
    const root = this.element.attachShadow({ mode: "open" });
    this.view = new EditorView({
      parent: root,
      root,
      extensions: [
        keymap.of([
          { key: "Enter", run: runNow, shift: insertNewlineAndIndent },
          { key: "Mod-Enter", run: runNow },
          { key: "Tab", run: acceptSuggestion },
          ...closeBracketsKeymap,
          ...historyKeymap,
          ...defaultKeymap,
        ]),
        // With nothing selected at first, Enter runs what was typed.
        autocompletion({ selectOnOpen: false, icons: false, interactionDelay: 0 }),
        new PromQLExtension()
          .setComplete({ completeStrategy: storeCompletion(span) })
          .asExtension(),
        parseWhole,
        EditorView.updateListener.of(({ docChanged }) => {
          if (docChanged) changed();
        }),
        history(),
        closeBrackets(),
        bracketMatching(),
        faultMark,
        editorTheme,
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": "PromQL expression" }),
        placeholder("Type PromQL, and press Enter"),
      ],
    });
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  set text(text: string) {
    if (text === this.text) return;
    const insert = this.view.state.toText(text);
    const changes = { from: 0, to: this.view.state.doc.length, insert };
    this.view.dispatch({ changes, selection: { anchor: insert.length } });
  }

  focus(): void {
    this.view.focus();
  }

  /** Marks where the server's message points, if `expr` is still the text. */
  showFault(expr: string, message: string): void {
    const range = expr === this.text ? faultRange(expr, message) : undefined;
    this.view.dispatch({ effects: setFault.of(range) });
  }
}
