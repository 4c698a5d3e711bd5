// The tenants a and b have written, and each has had a sample refused.

import { column, expect, link, rows, test, tile } from "./support";

test("the operator sees what each tenant uses", async ({ page }) => {
  await page.goto("./#/status");
  await expect(tile(page, "Ingest")).toBeVisible();
  await expect(column(page, "Tenants", 1)).toHaveText(["b", "a"]);
  await expect(column(page, "Tenants", 2)).toHaveText(["2", "1"]);
  await expect(rows(page, "Refusals")).toHaveCount(2);
});

test("a tenant sees only its own, in every view", async ({ page }) => {
  await page.setExtraHTTPHeaders({ "X-Scope-OrgID": "a" });
  await page.goto("./#/cardinality");
  await expect(column(page, "Metrics", 1)).toHaveText(["of_a"]);
  await link(page, "Query").click();
  await expect(page.locator("main")).toContainText("of_a");
  await expect(page.locator("main")).not.toContainText("of_b");
  await link(page, "Status").click();
  await expect(column(page, "Tenants", 1)).toHaveText(["a"]);
  await expect(rows(page, "Refusals")).toHaveText([/of_a/]);
  await expect(page.getByRole("region", { name: "Disk" })).toBeHidden();
});

test("a new tenant is told how to write as itself", async ({ page }) => {
  await page.setExtraHTTPHeaders({ "X-Scope-OrgID": "c" });
  await page.goto("./#/query");
  await expect(page.locator(".welcome pre")).toContainText('headers: {X-Scope-OrgID: "c"}');
  await link(page, "Cardinality").click();
  await expect(page.getByText("Waiting for the first sample")).toBeVisible();
  const sample = { data: "first 1\n", headers: { "X-Scope-OrgID": "c" } };
  await expect(await page.request.post("api/v1/import?format=prometheus", sample)).toBeOK();
  await expect(column(page, "Metrics", 1)).toHaveText(["first"]);
});
