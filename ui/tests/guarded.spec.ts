// The server has a route prefix, and asks for a password.

import { column, download, expect, link, rows, test, tile } from "./support";

test("every view works under a prefix, with a password from the address", async ({
  page,
  baseURL,
}) => {
  const signedIn = String(baseURL).replace("//", "//alice:correct%20horse@").replace(/\/$/, "");
  await page.goto(`${signedIn}#/query?expr=room_celsius&end=1709294400`);
  await expect(rows(page, "Legend")).toHaveCount(3);
  expect((await download(page, "Arrow")).subarray(0, 6).toString()).toBe("ARROW1");
  await link(page, "Cardinality").click();
  await expect(column(page, "Metrics", 1)).toHaveText(["up"]);
  await link(page, "Status").click();
  await expect(tile(page, "Ingest")).toBeVisible();
  await link(page, "Third-party licences").click();
  await expect(page.locator("body")).toContainText("uplot");
});
