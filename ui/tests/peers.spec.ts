// One peer had three samples that this node lacked. The other has stopped.

import { amend, expect, expectNoOverflow, rows, test, tile } from "./support";

test("Status shows each peer, its lag, and what was repaired", async ({ page }) => {
  await page.goto("./#/status");
  const [live, gone] = [rows(page, "Peers").first(), rows(page, "Peers").last()];
  await expect(live.locator("td")).toContainText(["Repaired: 3 samples", "in sync", /^\d+s$/]);
  await expect(gone.locator("td")).toContainText(["Never reached", "unreachable", "Unknown"]);
  await expect(gone.locator(".fault")).toContainText(/connect/i);
  await expect(page.getByText("can compare itself with no peer")).toBeHidden();
  await expect(page.getByRole("region", { name: "Bucket" })).toBeHidden();
  await page.setViewportSize({ width: 360, height: 740 });
  await expectNoOverflow(page);
});

test("Status says that a node is catching up, and that a delete is unconfirmed", async ({
  page,
}) => {
  await amend(page, "status/peers", { ready: false, unconfirmedDeletes: 2 });
  await page.goto("./#/status");
  await expect(page.locator(".notice")).toHaveText([
    /lacks data that a peer has/,
    "A peer has yet to confirm 2 deletes.",
  ]);
});

test("Status warns of a node that reaches no peer", async ({ page, request }) => {
  const { data } = (await (await request.get("api/v1/status/peers")).json()) as {
    data: { peers: object[] };
  };
  await amend(page, "status/peers", { ready: true, peers: data.peers.slice(-1) });
  await page.goto("./#/status");
  await expect(page.locator(".notice")).toHaveText([/can compare itself with no peer/]);
});

test("a tenant is not shown the peers", async ({ page }) => {
  await page.setExtraHTTPHeaders({ "X-Scope-OrgID": "a" });
  await page.goto("./#/status");
  await expect(page.getByRole("region", { name: "Latest refusals" })).toBeVisible();
  await expect(page.getByRole("region", { name: "Peers" })).toBeHidden();
  await expect(tile(page, "Ingest")).toBeHidden();
});
