// The store has live data, and beside it sparse, old and changing data: see tests/test_web_ui.py.

import type { Page } from "@playwright/test";

import {
  addressOf,
  button,
  column,
  editor,
  expect,
  link,
  open,
  readChart,
  rows,
  test,
  tile,
} from "./support";

async function openMetric(page: Page, name: string, parameters: Record<string, string> = {}) {
  await open(page, "query", parameters);
  await link(page, name).click();
}

function legend(page: Page, row = 0) {
  return rows(page, "Legend").nth(row).locator(".number");
}

test("hourly readings show in every period, on round steps", async ({ page }) => {
  const periods = [
    { range: "2h", step: "30s", last: "10:18:00" },
    { range: "7d", step: "30m", last: "10:30:00" },
    { range: "30d", step: "2h", last: "12:00:00" },
    { range: "1y", step: "1d", last: "00:00:00" },
  ];
  await open(page, "query");
  await button(page, "Time Local").click();
  for (const expr of ["flow", "sum(flow)"]) {
    for (const { range, step, last } of periods) {
      await open(page, "query", { expr, range, end: "2024-02-21T10:17:37Z" });
      await expect(page.locator(".summary")).toContainText(`1 series · every ${step} `);
      expect(await readChart(page, "Graph", "End")).toMatch(new RegExp(` ${last} .* 10$`));
    }
  }
});

test("a drag across hourly readings shows them", async ({ page }) => {
  await open(page, "query", { expr: "flow", range: "1y" });
  for (const step of ["6h", "2h", "30m", "5m"]) {
    await page.locator(".u-over").hover();
    const { x = 0, y = 0, width = 0 } = (await page.locator(".u-over").boundingBox()) ?? {};
    await page.mouse.down();
    await page.mouse.move(x + 0.73 * width, y + 50, { steps: 3 });
    await page.mouse.up();
    await expect(page.locator(".summary")).toContainText(`1 series · every ${step} `);
  }
});

test("a long graph keeps a spike, and a series that lived between two steps", async ({ page }) => {
  await open(page, "query", { expr: "flow", range: "1y" });
  await expect(legend(page)).toHaveText(["10", "10", "900", "10"]);
  expect(await readChart(page, "Graph", "End", "ArrowLeft", "Shift+ArrowLeft")).toMatch(
    /10 10 to 900$/,
  );
  await open(page, "query", { expr: "brief", range: "1y" });
  await expect(column(page, "Legend", 1)).toHaveText("brief");
});

test("a selector of several metrics keeps their spikes, or says that it cannot", async ({
  page,
}) => {
  await open(page, "query", { expr: '{__name__=~"flow|brief"}', range: "1y" });
  await expect(column(page, "Legend", 4)).toHaveText(["3", "900"]);
  await open(page, "query", { expr: '{__name__=~"gauge_.*"}', range: "1y" });
  await expect(page.getByText("With over 10 metrics")).toBeVisible();
});

test("a syntax error has its own place, also where the view wraps the selector", async ({
  page,
}) => {
  await open(page, "query", { expr: "flow{a=}", range: "1y" });
  await expect(page.getByRole("alert")).toHaveText(/^1:8: parse error/);
});

test("a table of hourly readings leads to the last one before its time", async ({ page }) => {
  await open(page, "query", { expr: "flow", show: "table", end: "2024-02-19T13:10:07Z" });
  await link(page, "Show that time").click();
  await expect(column(page, "Result", 2)).toHaveText(["900"]);
  expect(addressOf(page).end).toBe("2024-02-19T12:17:00Z");
});

test("an empty result names its cause, and leads to the samples", async ({ page }) => {
  await open(page, "query", { expr: "rate(flow[5m])", range: "7d" });
  await expect(page.getByText("The series have samples, but")).toBeVisible();
  await open(page, "query", { expr: "nothing" });
  await expect(page.getByText("No series match, at any time.")).toBeVisible();

  await open(page, "query", { expr: "2 * brief", end: "" });
  await expect(page.getByText(/there are between 2023-11-22 .* and 2023-11-22/)).toBeVisible();
  await link(page, "Show that period").click();
  await expect(column(page, "Legend", 5)).toHaveText(["6"]);
});

test("steps that pass over all samples lead to them, and a filter blames no window", async ({
  page,
}) => {
  for (const expr of ["sum(brief)", "delta(brief[5m])"]) {
    await open(page, "query", { expr, range: "1y" });
    await expect(page.getByText(/No step has a value.* between 2023-11-22 /)).toBeVisible();
    await link(page, "Show that period").click();
    await expect(rows(page, "Legend")).toHaveCount(1);
  }
  await open(page, "query", { expr: "flow < 0", range: "7d" });
  await expect(page.locator(".placeholder")).toHaveText(/no value of them in this period\.$/);
});

test("a window that is shorter than the step says so, and can be widened", async ({ page }) => {
  await open(page, "query", { expr: 'max_over_time(flow{a!="[1m]"}[1h])', range: "1y" });
  await expect(legend(page).nth(2)).toHaveText("10");
  await link(page, "Widen it to 1d").click();
  await expect(editor(page)).toHaveText('max_over_time(flow{a!="[1m]"}[1d])');
  await expect(legend(page).nth(2)).toHaveText("900");
  await expect(page.locator(".notice")).toHaveCount(0);
});

test("the files of --arrow.path are found, though they are older than the store", async ({
  page,
}) => {
  await openMetric(page, "rainfall", { end: "" });
  await expect(column(page, "Legend", 5)).toHaveText(["4"]);
  expect(addressOf(page).end).toMatch(/^1995-/);
});

test("Cardinality leads from an empty period to the series", async ({ page }) => {
  await open(page, "cardinality", { end: "", label: "__name__", value: "disk_bytes" });
  await expect(page.getByText(/^As of 20/)).toBeVisible();
  await link(page, "Count all stored time").click();
  await expect(tile(page, "Series")).toHaveText("2");
  await expect(page.getByText(/^As of 20/)).toHaveCount(0);
});

test("a metric opens by its type and its interval, where it has samples", async ({ page }) => {
  await openMetric(page, "water_bucket");
  await expect(editor(page)).toHaveText("water_bucket");

  await openMetric(page, "seldom_total", { end: "" });
  await expect(editor(page)).toHaveText("rate(seldom_total[30m])");
  await expect(column(page, "Legend", 4)).toHaveText(["2"]);
  expect(addressOf(page).end).toMatch(/^2024-03-01T12:/);
  await page.goBack();
  await expect(link(page, "seldom_total")).toBeVisible();
});

test("a heat map adds the spellings of a bound, and follows a change of bounds", async ({
  page,
}) => {
  await open(page, "query", { expr: "sum by (le) (spelled_bucket)", step: "1m" });
  expect(await readChart(page, "Heat map", "End")).toMatch(/above 5 0$/);
  expect(await readChart(page, "Heat map", "ArrowDown")).toContain("1 to 5 8 40%");

  await open(page, "query", { expr: "moved_bucket", step: "2m" });
  await expect(page.locator(".summary")).toContainText("every 2m");
  expect(await readChart(page, "Heat map", "End")).toContain("2 to 10 4 40%");
  expect(await readChart(page, "Heat map", "Home")).toContain("above 5 1 10%");
});

test("large values that differ look different", async ({ page }) => {
  await open(page, "query", { expr: "disk_bytes" });
  await expect(column(page, "Legend", 5)).toHaveText(["512.300001G", "512.300002G"]);
});

test("completes a name with dots", async ({ page }) => {
  await open(page, "query");
  await expect(editor(page)).toBeFocused();
  await page.keyboard.type("http.server.req");
  await expect(page.getByRole("option")).toHaveText(["http.server.requests"]);
  await expect(page.locator(".cm-tooltip-autocomplete-disabled")).toHaveCount(0);
  await page.keyboard.press("Tab");
  await expect(editor(page)).toHaveText('{"http.server.requests"}');
});

test("a result that is not for the editor's text says so, and has no download", async ({
  page,
}) => {
  const mark = page.getByText("This result is for the text before your edit");
  await open(page, "query", { expr: "disk_bytes" });
  await expect(button(page, "Download CSV")).toBeEnabled();
  await expect(mark).toBeHidden();
  await editor(page).fill("flow");
  await button(page, "6h").click();
  await expect(page.locator(".summary")).toContainText("every 1m");
  await expect(mark).toBeVisible();
  await expect(button(page, "Download CSV")).toBeDisabled();

  await page.route("**/query_range", () => undefined);
  await button(page, "Run").click();
  await expect(button(page, "Stop")).toBeVisible();
  await expect(button(page, "Download CSV")).toBeDisabled();
});

test("the legend's choice is in the address, and ends with its query", async ({ page }) => {
  await open(page, "query", { expr: "disk_bytes" });
  await button(page, 'disk="b"').click();
  await page.reload();
  await expect(button(page, 'disk="a"')).toHaveAttribute("aria-pressed", "false");
  await editor(page).fill("disk_bytes > 0");
  await button(page, "Run").click();
  await expect(button(page, 'disk="a"')).toHaveAttribute("aria-pressed", "true");
});

test("Status shows what a delete has left, and what waits to be freed", async ({ page }) => {
  await open(page, "status");
  await expect(page.getByRole("region", { name: "Disk" })).toContainText(/To be freed [1-9]/);
  expect(await readChart(page, "Partitions", "Home")).toMatch(
    /Series 1 Samples, about 2 .* expired 2 /,
  );
});

test("Status says when the server hangs, and recovers", async ({ page }) => {
  await page.clock.install();
  await open(page, "status");
  await expect(tile(page, "Ingest")).toBeVisible();
  await page.route("**/status/store", () => undefined);
  const after = (seconds: number) => async () => {
    await page.clock.runFor(1000 * seconds);
    return page.getByRole("alert").allTextContents();
  };
  await expect.poll(after(6)).toEqual([expect.stringMatching(/not answered .* are from 20/)]);
  await expect(page.locator(".outdated")).toHaveCount(1);
  await page.unrouteAll();
  await expect.poll(after(3)).toEqual([]);
});

test("Status marks what a selection holds back, and what waited in a hidden tab", async ({
  page,
}) => {
  await open(page, "status");
  await tile(page, "Memory").selectText();
  await expect(page.locator(".held")).toContainText("Memory");
  await page.evaluate(() => getSelection()?.removeAllRanges());
  await expect(page.locator(".held")).toHaveCount(0);

  await page.route("**/status/store", () => undefined);
  const dimmed = await page.evaluate(() => {
    document.dispatchEvent(new Event("visibilitychange"));
    return document.querySelectorAll(".outdated").length;
  });
  expect(dimmed).toBe(1);
});
