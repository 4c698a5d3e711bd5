import { expect, link, test } from "./support";

test("names the flag for a pair, in Query and in Status", async ({ page }) => {
  const notice = page.locator(".notice", { hasText: "--query.replica-label=replica" });
  await page.goto(`./#/query?expr=${encodeURIComponent("sum(up @ 1709294400)")}`);
  await expect(notice).toBeVisible();
  await link(page, "Status").click();
  await expect(page.getByRole("region", { name: "Partitions" })).toBeVisible();
  await expect(notice).toBeVisible();
});
