import { button, column, expect, link, test } from "./support";

test.use({ permissions: ["clipboard-read", "clipboard-write"] });

test("shows the config for Prometheus, until the first sample comes", async ({
  page,
  context,
  baseURL,
}) => {
  await page.goto("./#/status");
  await expect(page.getByText("Nothing has been refused since the start.")).toBeVisible();
  await expect(page.getByRole("region", { name: "Partitions" })).toContainText("Nothing is stored");
  await link(page, "Cardinality").click();
  await expect(page.locator("pre")).toContainText("remote_write:");

  await link(page, "Query").click();
  await button(page, "Copy").click();
  await expect(button(page, "Copied")).toBeVisible();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(`remote_write:
  - url: ${String(baseURL)}api/v1/write
    send_native_histograms: true
`);

  const other = await context.newPage();
  await other.goto("./#/cardinality");
  await expect(other.locator("pre")).toBeVisible();
  await context.setOffline(true);
  await expect(page.getByRole("alert")).toHaveText("The server cannot be reached. Trying again.");
  await expect(page.getByText("Waiting for the first sample")).toHaveCount(0);
  await context.setOffline(false);
  await expect(other.getByText("Waiting for the first sample")).toBeVisible();

  const headers = { "Content-Type": "application/x-protobuf", "Content-Encoding": "snappy" };
  await page.request.post("api/v1/write", { headers, data: "not snappy" });
  await expect(page.getByText(/A write from 127.0.0.1.* was refused: .*snappy/)).toBeVisible();

  const data = "# HELP wheel_turns Turns <b>so far</b>.\n# TYPE wheel_turns gauge\nwheel_turns 7\n";
  await expect(await page.request.post("api/v1/import?format=prometheus", { data })).toBeOK();
  await expect(column(page, "Metrics", 3)).toHaveText(["Turns <b>so far</b>."]);
  await link(page, "wheel_turns").click();
  await expect(column(page, "Legend", 5)).toHaveText(["7"]);
  await expect(column(other, "Metrics", 1)).toHaveText(["wheel_turns"]);
});
