import {
  button,
  column,
  download,
  expect,
  link,
  open,
  pixelsOf,
  readChart,
  test,
} from "../support";

const HOTTEST = [0x17, 0x2a, 0x6b];

test("the table has exact values, and sorts by them", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius / 3", show: "table" });
  await button(page, "Value").click();
  await expect(column(page, "Result", 2)).toHaveText([
    "8.666666666666666",
    "4",
    "2.6666666666666665",
  ]);
  await expect(column(page, "Result", 1).nth(1)).toHaveText('house="mill" room="hall"');
});

test("what has no graph comes as a table", async ({ page }) => {
  await open(page, "query", { expr: 'room_celsius{room="attic"}[2m]' });
  await page.getByText("2 samples").click();
  await expect(page.locator("details > div > div")).toHaveText([
    "2024-03-01 17:29:00 25.9",
    "2024-03-01 17:30:00 26",
  ]);
  await open(page, "query", { expr: '"words"' });
  await expect(column(page, "Result", 2)).toHaveText(["words"]);
});

test("a native histogram is a heat map, and lists its buckets in the table", async ({ page }) => {
  await open(page, "query", { expr: "latency_seconds" });
  await link(page, "Show the rate").click();
  await expect(link(page, "Show the rate")).toHaveCount(0);
  await expect(button(page, "Heat map")).toHaveAttribute("aria-pressed", "true");
  await expect.poll(() => pixelsOf(page, HOTTEST)).toBeGreaterThan(10_000);
  expect(await readChart(page, "Heat map", "End")).toContain("17:30:00 2 to 4 3 75% of this step");
  expect(await readChart(page, "Heat map", "ArrowDown")).toMatch(/1 to 2 0$/);
  expect(await readChart(page, "Heat map", "ArrowDown")).toContain("0.5 to 1 1 25%");

  await open(page, "query", { expr: "latency_seconds", show: "table" });
  await page.getByText("count 14400, sum 36000").click();
  await expect(page.locator("details > div > div")).toHaveText(["(0.5, 1] 3600", "(2, 4] 10800"]);
});

test("a classic histogram is a heat map", async ({ page }) => {
  await open(page, "query", { expr: "rate(wait_seconds_bucket[5m])" });
  expect(await readChart(page, "Heat map", "End")).toContain("above 1 1 20%");
  expect(await readChart(page, "Heat map", "ArrowDown")).toContain("0.1 to 1 3 60%");
  await button(page, "Graph").click();
  await expect(column(page, "Legend", 1)).toHaveCount(3);
});

test("a heat map is never drawn from a part of the series, or from other data", async ({
  page,
}) => {
  await open(page, "query", { expr: "wait_seconds_bucket", show: "heatmap", limit: "2" });
  await expect(page.getByText("There are over 2 series to add up")).toBeVisible();
  await expect(page.locator("canvas")).toHaveCount(0);
  await open(page, "query", { expr: "room_celsius", show: "heatmap" });
  await expect(page.getByText("A heat map needs")).toBeVisible();
});

test("downloads have every series, though the graph has only some", async ({ page }) => {
  await open(page, "query", { expr: "requests_total", range: "1m", step: "1m" });
  const lines = (await download(page, "CSV")).toString().split("\r\n");
  expect(lines).toHaveLength(1 + 2 * 150 + 1);
  expect(lines[0]).toBe("\ufeff__name__,job,path,timestamp,value");
  expect(lines).toContain("requests_total,api,/149,2024-03-01T12:00:00Z,149");

  const arrow = await download(page, "Arrow");
  const asked = "query=requests_total&start=1709294340&end=1709294400&step=60&format=arrow-file";
  expect(arrow.subarray(0, 6).toString()).toBe("ARROW1");
  expect(arrow).toEqual(await (await page.request.get(`api/v1/query_range?${asked}`)).body());
});
