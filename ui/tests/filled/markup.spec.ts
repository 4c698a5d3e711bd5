// Names and values that look like HTML or like a formula stay text, everywhere.

import { readFileSync } from "node:fs";

import type { Page } from "@playwright/test";

import { column, download, editor, expect, link, open, readChart, test, tile } from "../support";

const { metric, label, values } = JSON.parse(
  readFileSync(new URL("../markup.json", import.meta.url), "utf8"),
) as { metric: string; label: string; values: [string, ...string[]] };
const shown = values.map((value) => `text=${JSON.stringify(value)}`);

async function expectNoMarkup(page: Page) {
  await expect(page.locator("main").locator("img[src], script, i")).toHaveCount(0);
}

test("in the legend, the tooltip and the table", async ({ page }) => {
  await open(page, "query", { expr: "note" });
  const tooltip = await readChart(page, "Graph", "End");
  for (const text of shown) expect(tooltip).toContain(text);
  expect((await column(page, "Legend", 1).allTextContents()).sort()).toEqual([...shown].sort());
  await expectNoMarkup(page);

  await open(page, "query", { expr: "sort_desc(note)", show: "table" });
  await expect(column(page, "Result", 1)).toHaveText(shown.map((text) => `note ${text}`));
  await expectNoMarkup(page);
});

test("in suggestions, the list of metrics and errors", async ({ page }) => {
  await open(page, "query");
  await editor(page).pressSequentially('note{text="');
  await page.keyboard.press("Control+Space");
  await expect(page.getByRole("option", { name: values[0] })).toBeVisible();
  await expectNoMarkup(page);
  await page.keyboard.press("Escape");

  await link(page, metric).click();
  await expect(column(page, "Legend", 1)).toHaveText([`"${metric}" "${label}"="odd"`]);
  await open(page, "query", { expr: "note", range: values[0] });
  await expect(page.getByRole("alert")).toContainText(values[0]);
  await expectNoMarkup(page);
});

test("in cardinality, where each narrows to its own series", async ({ page }) => {
  for (const text of shown) {
    await open(page, "cardinality", { focus: "text" });
    await link(page, text).click();
    await expect(tile(page, "Series")).toHaveText("1");
    await expect(page.locator(".chip .labels")).toHaveText(text);
    await expectNoMarkup(page);
  }
  await open(page, "cardinality", { focus: label });
  await link(page, `"${label}"="odd"`).click();
  await expect(column(page, "Metrics", 1)).toHaveText([`"${metric}"`]);
  await expectNoMarkup(page);
});

test("in refusals and slow queries", async ({ page }) => {
  const expr = `max_over_time(note{text="${values[0]}"}[2d:1s])`;
  await open(page, "query", { expr });
  await expect(page.locator("canvas")).toBeVisible();
  await link(page, "Status").click();
  await expect(column(page, "Refusals", 2)).toContainText([values[0]]);
  await expect(link(page, expr)).toBeVisible();
  await expectNoMarkup(page);
});

test("in a spreadsheet", async ({ page }) => {
  await open(page, "query", { expr: "sort_desc(sum by (text) (note))", show: "table" });
  expect((await download(page, "CSV")).toString().split("\r\n")).toEqual([
    "\ufefftext,timestamp,value",
    '"<img src=x onerror=alert(1)>",2024-03-01T12:00:00Z,0',
    '"</td></tr><script>alert(2)</script>",2024-03-01T12:00:00Z,-1',
    `"'=SUM(1,2)",2024-03-01T12:00:00Z,-2`,
    `"'@home &amp; ""away"" \\ ünï",2024-03-01T12:00:00Z,-3`,
    "",
  ]);
});
