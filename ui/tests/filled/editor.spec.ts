import {
  addressOf,
  button,
  column,
  editor,
  ENDLESS_QUERY,
  expect,
  link,
  open,
  test,
} from "../support";

test("completes a metric, a label and a value from the period, and runs on Enter", async ({
  page,
}) => {
  await open(page, "query");
  await expect(editor(page)).toBeFocused();
  const complete = async (typed: string, offered: string) => {
    await page.keyboard.type(typed);
    await expect(page.getByRole("option").first()).toHaveText(offered);
    await expect(page.locator(".cm-tooltip-autocomplete-disabled")).toHaveCount(0);
    await page.keyboard.press("Tab");
  };
  await complete("room_c", "room_celsius");
  await complete("{roo", "room");
  await complete('="cel', "cellar");
  await page.keyboard.press("Enter");

  await expect(column(page, "Legend", 5)).toHaveText(["8"]);
  expect(addressOf(page).expr).toBe('room_celsius{room="cellar"}');
  await expect(page.locator(".cm-lintRange-error, .cm-lintPoint-error")).toHaveCount(0);
});

test("marks a mistake while it is typed", async ({ page }) => {
  await open(page, "query");
  await editor(page).fill("rate(room_celsius)");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("room_celsius");
});

test("shows the server's error at its place, and no older result", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius" });
  await expect(column(page, "Legend", 1)).toHaveCount(3);
  await editor(page).fill('room_celsius{room="küche"} offset soon');
  await button(page, "Run").click();

  await expect(page.getByRole("alert")).toContainText("1:36: parse error");
  await expect(page.locator(".cm-fault")).toHaveText("soon");
  await expect(page.locator("canvas")).toHaveCount(0);

  await page.goBack();
  await expect(editor(page)).toHaveText("room_celsius");
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("lists the metrics, and graphs a counter as its rate", async ({ page }) => {
  await open(page, "query");
  await page.getByRole("searchbox").fill("total req");
  await expect(column(page, "Metrics", 1)).toHaveText(["requests_total"]);
  await link(page, "requests_total").click();
  await expect(editor(page)).toHaveText("rate(requests_total[5m])");
});

test("stops a query", async ({ page }) => {
  await open(page, "query", { expr: ENDLESS_QUERY, show: "table" });
  await button(page, "Stop").click();
  await expect(page.getByText("Stopped")).toBeVisible();
  const running = async (): Promise<unknown> =>
    (await page.request.get("api/v1/status/queries")).json();
  await expect.poll(running).toMatchObject({ data: { running: [] } });
});

test("says so when the server is gone", async ({ page, context }) => {
  await open(page, "query", { expr: "room_celsius" });
  await expect(page.locator("canvas")).toBeVisible();
  await context.setOffline(true);
  await button(page, "Run").click();
  await expect(page.getByRole("alert")).toHaveText("The server cannot be reached.");
});
