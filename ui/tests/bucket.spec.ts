// The one block is only in the bucket. tests/test_web_ui.py breaks the bucket for the last test.

import { amend, expect, expectNoOverflow, test, tile } from "./support";

test("a bucket that works", async ({ page }) => {
  await page.goto("./#/status");
  const bucket = page.getByRole("region", { name: "Bucket" });
  await expect(bucket.locator("header")).toContainText("s3://metrics/ui shipping");
  await expect(tile(page, "Lag")).toHaveText(/^\d+s$/);
  await expect(tile(page, "Uploaded blocks")).toHaveText(/^[1-9]/);
  await expect(bucket).toContainText(/Local copy0 BOf 1 B; [1-9].* only in the bucket/);
  await expect(tile(page, "Restore points")).toHaveText(/^\d+[ms]/);
  await expect(page.getByRole("region", { name: "Disk" })).toContainText("Blocks 0 B");
  await expect(page.getByRole("region", { name: "Peers" })).toBeHidden();
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a bucket that works, but has another writer and has lost blocks", async ({ page }) => {
  const cache = { localBytes: 0, cachedBytes: 0, limitBytes: 0, remoteBytes: 0, damagedBlocks: 2 };
  await amend(page, "status/bucket", { state: "replaced", error: "<i>claimed", cache });
  await page.goto("./#/status");
  await expect(page.getByRole("alert")).toHaveText([
    /^Another server has taken over the bucket.*: <i>claimed$/,
    /^Damaged or missing in the bucket: 2 blocks\./,
  ]);
});

test("a bucket that fails", async ({ page }) => {
  await page.setViewportSize({ width: 360, height: 740 });
  await page.goto("./#/status");
  await expect(page.getByRole("alert")).toContainText(/not reaching the bucket: .*<i>denied/);
  await expect(page.getByRole("region", { name: "Bucket" })).toContainText("failing");
  await expectNoOverflow(page);
});
