import {
  column,
  editor,
  ENDLESS_QUERY,
  expect,
  open,
  readChart,
  rows,
  test,
  tile,
} from "../support";

test("shows ingest, late samples, the disk and the refusals", async ({ page }) => {
  await open(page, "status");
  await expect(tile(page, "Ingest")).toHaveText(/^[\d.]+k? samples\/s$/);
  await expect(page.getByRole("group", { name: "Late samples" })).toContainText(
    "1 since the start",
  );
  await expect(page.getByRole("group", { name: "Disk full in" })).toContainText(/\d \w+B free/);
  await expect(page.getByRole("region", { name: "Disk" })).toContainText(/Blocks [\d.]+ KiB/);
  await expect(column(page, "Refusals", 2)).toHaveText([/^too new .*--write.max-future/]);
  expect(await readChart(page, "Samples a second", "End")).toMatch(/Stored [\d.]+/);
});

test("has the partitions and the head on a timeline", async ({ page }) => {
  await open(page, "status");
  expect(await readChart(page, "Partitions", "Home")).toMatch(
    /^2024-01-31 17:30:00 to 2024-03-01 17:30:00 In 1 block .* Series 1\d\d Samples [\d,]+ /,
  );
  expect(await readChart(page, "Partitions", "End")).toMatch(/Head, in memory .* Samples 2 /);
});

test("follows a query from running to slow, and links to it", async ({ page, context }) => {
  await open(page, "status");
  const asker = await context.newPage();
  await open(asker, "query", { expr: ENDLESS_QUERY, show: "table" });
  await expect(column(page, "Running queries", 2)).toHaveText([ENDLESS_QUERY]);
  await asker.close();

  await expect(page.getByText("No query is running.")).toBeVisible();
  const slow = rows(page, "Slow queries").filter({ hasText: ENDLESS_QUERY }).first();
  await expect(slow).toContainText("canceled");
  await slow.getByRole("link").click();
  await expect(editor(page)).toHaveText(ENDLESS_QUERY);
});

test("says how old its figures are while the server is gone", async ({ page, context }) => {
  await open(page, "status");
  await expect(tile(page, "Ingest")).toBeVisible();
  await context.setOffline(true);
  await expect(page.getByRole("alert")).toContainText("cannot be reached. The figures are from 20");
  await context.setOffline(false);
  await expect(page.getByRole("alert")).toHaveCount(0);
});
