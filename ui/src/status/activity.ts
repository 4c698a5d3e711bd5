// The lists of refusals and of queries.

import type { QueryRecord, Refusal } from "../api/status";
import { queryLink } from "../shell/address";
import { formatDuration, formatElapsed } from "../text/duration";
import { formatBytes, formatCount, formatValue, plural } from "../text/numbers";
import { formatSecond, isoTime } from "../text/time";
import { badge, type Child, h, placeholder } from "../widgets/dom";
import { type Column, table } from "../widgets/table";

const CUT_QUERY_BYTES = 4096;

function timeColumn<Row extends { time: number }>(title: string): Column<Row> {
  const cell = ({ time }: Row) => {
    const [date, clock] = formatSecond(time).split(" ");
    return [h("span", {}, date), " ", clock];
  };
  return { title, class: "time", cell };
}

function sender({ client, tenant }: Refusal | QueryRecord): string {
  return tenant ? `${tenant} at ${client}` : client;
}

export function refusalList(refusals: Refusal[]): HTMLElement {
  if (refusals.length === 0) return placeholder("Nothing has been refused since the start.");
  const count = (refusal: Refusal) =>
    h(
      "span",
      { title: `Since ${formatSecond(refusal.firstTime)}` },
      refusal.wholeRequest ? plural(refusal.count, "request") : formatCount(refusal.count),
    );
  return table<Refusal>(
    "Refusals",
    [
      timeColumn("Latest"),
      {
        title: "Cause",
        class: "wide",
        cell: ({ cause, message }) => [badge(cause, "warning"), " ", message],
      },
      {
        title: "From",
        class: "time optional",
        cell: (refusal) => `${sender(refusal)}, ${refusal.protocol.replaceAll("_", " ")}`,
      },
      { title: "Refused", class: "number", cell: count },
    ],
    refusals,
  );
}

/** A link that asks the same again, where the record has all of the question. */
function queryText({ id, path, query, start, end, stepMs }: QueryRecord): Child {
  const isWhole = new TextEncoder().encode(query).length < CUT_QUERY_BYTES - 4;
  if (!/\/query(_range)?$/.test(path) || !query || !isWhole || start === null || end === null) {
    return [h("span", { class: "muted" }, `${path} `), h("code", {}, query)];
  }
  const href = queryLink({
    expr: query,
    end: isoTime(end),
    ...(stepMs > 0 && end > start
      ? { range: formatDuration(end - start), step: formatDuration(stepMs) }
      : { show: "table" }),
  });
  return h("a", { href, "data-key": id }, h("code", {}, query));
}

export function queryList(title: string, queries: QueryRecord[], ifNone: string): HTMLElement {
  if (queries.length === 0) return placeholder(ifNone);
  const failure = ({ outcome, error }: QueryRecord) =>
    !["success", "running"].includes(outcome) && h("div", {}, badge(outcome, "error"), " ", error);
  const range = ({ start, end }: QueryRecord) =>
    start !== null && end !== null && end > start && formatDuration(end - start, 2);
  return table<QueryRecord>(
    title,
    [
      timeColumn("Began"),
      { title: "Query", class: "wide", cell: (query) => [queryText(query), failure(query)] },
      { title: "From", class: "time optional", cell: sender },
      { title: "Range", class: "number optional", cell: range },
      {
        title: "Samples",
        class: "number optional",
        cell: ({ samples }) => formatValue(samples, 3),
      },
      { title: "Memory", class: "number optional", cell: (q) => formatBytes(q.peakMemoryBytes) },
      {
        title: "Waited",
        class: "number optional",
        cell: (q) => formatElapsed(1000 * q.waitedSeconds),
      },
      {
        title: "Ran",
        class: "number",
        cell: (q) => formatElapsed(1000 * (q.durationSeconds - q.waitedSeconds)),
      },
    ],
    queries,
  );
}
