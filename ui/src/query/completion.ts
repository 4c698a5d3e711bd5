// What the editor may suggest from the store. The library's own client looks at the last hours
// only, or at all of time, and cannot name a metric or a label that needs quotes.

import type { Completion, CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import {
  type CompleteStrategy,
  newCompleteStrategy,
  type PrometheusClient,
} from "@prometheus-io/codemirror-promql";

import { getData, type Parameters } from "../api/client";
import { type Metadata, typeText } from "../api/metadata";
import { MINUTE } from "../text/duration";
import { escapeLabelName, METRIC_NAME, quote, selectorText } from "../text/labels";
import type { Span } from "../text/time";
import { withoutStrings } from "./selectors";

const MOST_SUGGESTIONS = 20_000;

class StoreClient implements PrometheusClient {
  private readonly cache = new Map<string, Promise<unknown>>();

  constructor(private readonly span: () => Span) {}

  labelNames(metric?: string): Promise<string[]> {
    return this.lookUp("labels", metric);
  }

  labelValues(label: string, metric?: string): Promise<string[]> {
    return this.lookUp(`label/${escapeLabelName(label)}/values`, metric);
  }

  metricNames(): Promise<string[]> {
    return this.labelValues(METRIC_NAME);
  }

  async metricMetadata(): Promise<Metadata> {
    const metadata = await this.cached<Metadata>("metadata", { limit_per_metric: 1 }, {});
    const shown = Object.create(null) as Metadata; // A metric may be called "constructor".
    for (const [name, entries] of Object.entries(metadata)) {
      shown[name] = entries.map(({ type, help }) => ({ type: typeText(type), help }));
    }
    return shown;
  }

  // The interface has these two, but completion calls neither.
  series = () => Promise.resolve([]);
  flags = () => Promise.resolve({});

  private lookUp(path: string, metric?: string): Promise<string[]> {
    const [start, end] = this.span();
    const parameters = {
      "match[]": metric && selectorText([[METRIC_NAME, metric]]),
      // In whole minutes, so that the cache can serve.
      start: (Math.floor(start / MINUTE) - 5) * 60,
      end: Math.ceil(end / MINUTE) * 60,
      limit: MOST_SUGGESTIONS,
    };
    return this.cached(path, parameters, []);
  }

  /** A failure only means no suggestions: running the query will show its cause. */
  private cached<Data>(path: string, parameters: Parameters, fallback: Data): Promise<Data> {
    const key = JSON.stringify([path, parameters]);
    if (!this.cache.has(key)) {
      this.cache.set(
        key,
        getData(path, parameters).catch(() => fallback),
      );
      setTimeout(() => this.cache.delete(key), 15_000);
    }
    return this.cache.get(key) as Promise<Data>;
  }
}

/** A name that is no identifier goes in quotes, and a metric's in braces too. */
function quoted(option: Completion, isLabel: boolean): Completion {
  const isPlain = option.type !== "constant" || /^[a-zA-Z_:][\w:]*$/.test(option.label);
  if (isPlain || option.apply) return option;
  return { ...option, apply: isLabel ? quote(option.label) : `{${quote(option.label)}}` };
}

const DOTTED_NAME = /[a-zA-Z_][\w:]*\.[\w:.]*/;
const LABEL_PLACE = /(\{[^}]*|\b(by|without|on|ignoring|group_\w+)\s*\([^)]*)$/i;

/** To the library, a name ends at a dot. */
async function completeDotted(context: CompletionContext, store: StoreClient) {
  const typed = context.matchBefore(DOTTED_NAME);
  if (!typed) return null;
  const before = withoutStrings(context.state.sliceDoc(0, typed.from));
  if (/["'`]/.test(before)) return null;
  const names = await (LABEL_PLACE.test(before) ? store.labelNames() : store.metricNames());
  return { from: typed.from, options: names.map((label) => ({ label, type: "constant" })) };
}

export function storeCompletion(span: () => Span): CompleteStrategy {
  const store = new StoreClient(span);
  const strategy = newCompleteStrategy({ remote: store });
  return {
    async promQL(context): Promise<CompletionResult | null> {
      const result = (await completeDotted(context, store)) ?? (await strategy.promQL(context));
      if (!result) return null;
      const before = context.state.sliceDoc(0, result.from);
      if (/["'`]$/.test(before)) return result;
      const isLabel = LABEL_PLACE.test(before);
      return { ...result, options: result.options.map((option) => quoted(option, isLabel)) };
    },
  };
}
