// nginx stands before the server, and a Prometheus writes through it.

import { column, expect, link, test, tile } from "./support";

test("every view works behind a proxy, from the address without its slash", async ({
  context,
  baseURL,
}) => {
  // Before it adds the slash, a page may ask for its files outside the prefix.
  const page = await context.newPage();
  await page.goto(`${String(baseURL).replace(/\/$/, "")}#/query?expr=up`);
  await expect(column(page, "Legend", 5)).toHaveText(["1"]);
  expect(page.url()).toBe(`${String(baseURL)}#/query?expr=up`);
  await link(page, "Cardinality").click();
  await expect(tile(page, "Bytes")).toHaveText(/^[1-9]/);
  await link(page, "Status").click();
  await expect(tile(page, "Ingest")).toHaveText(/^[1-9]/);
});
