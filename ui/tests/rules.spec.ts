// The server has 5,000 idle rules, and a few that run: see tests/test_web_ui.py.

import {
  addressOf,
  button,
  column,
  editor,
  expect,
  expectNoOverflow,
  link,
  rows,
  test,
  tile,
} from "./support";

const MARKUP = "<img src=x onerror=alert(1)>";

test("Alerts lists the firing ones first, and each leads to its graph", async ({ page }) => {
  await page.goto("./#/alerts");
  await expect(tile(page, "Firing")).toHaveText("33");
  await expect(tile(page, "Pending")).toHaveText("1");
  await expect(rows(page, "Alerts").last()).toContainText(/^Slow.*fires after 1d.*pending/);
  const flood = rows(page, "Alerts").filter({ hasText: "Flood" });
  await expect(flood).toContainText(`summary The level is 7 ${MARKUP}`);
  await expect(flood).toContainText('severity="page"');
  await expect(flood.locator("td").nth(2)).toHaveText("7");
  await expect(page.locator("main img")).toHaveCount(0);

  await link(page, "Flood").click();
  await expect(editor(page)).toHaveText("vector(7) > 5");
  await expect(column(page, "Legend", 5)).toHaveText(["7"]);
});

test("a rule with many alerts does not bury the others, and the filter is shared", async ({
  page,
}) => {
  await page.goto("./#/alerts");
  await expect(link(page, "Crowd")).toHaveCount(10);
  await link(page, "20 more of this rule").click();
  await expect(rows(page, "Alerts")).toHaveCount(30);
  await page.getByRole("searchbox").fill("CROWD seat=29");
  await page.reload();
  await expect(rows(page, "Alerts")).toHaveText([/seat="29"/]);
  await button(page, "Pending").click();
  await expect(page.getByText("No alert fits the filter.")).toBeVisible();
});

test("Alerts warns of a rule that fails, and Rules gives its error", async ({ page }) => {
  await page.goto("./#/alerts");
  await expect(page.locator(".notice.warning")).toContainText("missing or old");
  await link(page, "Show which").click();
  await expect(tile(page, "Failing")).toHaveText("1");
  await expect(rows(page, "Rules").first()).toContainText(/^Broken.*duplicate series.*failing/s);
});

test("Rules finds one of 5,000, ranks them by cost, and leads to what was recorded", async ({
  page,
}) => {
  await page.goto("./#/rules");
  await expect(tile(page, "Rules")).toHaveText("5,007");
  await expect(rows(page, "Rules")).toHaveCount(100);
  await expect(rows(page, "Rules").first()).toContainText("Broken");
  await link(page, "Show more").click();
  await expect(rows(page, "Rules")).toHaveCount(500);
  await page.getByRole("searchbox").fill("idle:4999");
  await expect(rows(page, "Rules")).toHaveCount(1);

  await page.getByRole("searchbox").fill("");
  await button(page, "Recording").click();
  await button(page, "Samples").click();
  expect(addressOf(page)).toEqual({ kind: "recording", sort: "samples" });
  await expect(rows(page, "Rules").first().locator("td")).toHaveText([
    /^seats:taken/,
    /ok/,
    /ago$/,
    "1",
    "30",
    /s$/,
  ]);
  await link(page, "seats:taken").click();
  await expect(editor(page)).toHaveText('seats:taken{hall="east"}');
  await expect(column(page, "Legend", 5)).toHaveText(["30"]);
});

test("a tenant sees only its own rules and alerts", async ({ page }) => {
  await page.goto("./#/rules?q=tenant");
  await expect(rows(page, "Rules")).toHaveText([/of tenant a/, /of tenant b/]);
  await page.setExtraHTTPHeaders({ "X-Scope-OrgID": "a" });
  await page.goto("./#/rules");
  await expect(rows(page, "Rules")).toHaveText([/^Of_a/]);
  await link(page, "Alerts").click();
  await expect(rows(page, "Alerts")).toHaveText([/^Of_a/]);
  await page.setExtraHTTPHeaders({ "X-Scope-OrgID": "c" });
  await expect(page.getByRole("heading", { name: "There are no alerting rules" })).toBeVisible();
});

test("what is old is marked: a rule that has stalled, and a server that is gone", async ({
  page,
  context,
}) => {
  await page.route("**/status/store", (route) =>
    route.fulfill({ json: { data: { now: Date.now() + 3_600_000 } } }),
  );
  await page.goto("./#/alerts?q=Flood");
  await expect(column(page, "Alerts", 2)).toHaveText(["firing overdue"]);
  await page.unrouteAll();
  await expect(column(page, "Alerts", 2)).toHaveText(["firing"]);

  await context.setOffline(true);
  await expect(page.getByRole("alert")).toContainText("cannot be reached. The figures are from 20");
  await expect(page.locator(".outdated")).toContainText("Flood");
});

test("neither view is wider than a phone", async ({ page }) => {
  await page.setViewportSize({ width: 360, height: 740 });
  for (const view of ["Alerts", "Rules"]) {
    await page.goto(`./#/${view.toLowerCase()}`);
    await expect(rows(page, view).first()).toBeVisible();
    await expectNoOverflow(page);
  }
});
