import { button, column, editor, expect, link, open, rows, test, tile } from "../support";

test("ranks metrics, labels and values, with their growth", async ({ page }) => {
  await open(page, "cardinality");
  await expect(tile(page, "Series")).toHaveText("162");
  await expect(rows(page, "Metrics").first().getByRole("cell")).toHaveText([
    "requests_total",
    "150",
    /^[1-9][\d.]* (B|KiB)$/,
    "+140",
  ]);
  await expect(rows(page, "Labels").first()).toContainText("path150");
  await expect(column(page, "Values", 1).first()).toHaveText('job="api"');

  await expect(rows(page, "Values")).toHaveCount(15);
  await link(page, "Show more").click();
  await expect(rows(page, "Values")).toHaveCount(75);
});

test("a click narrows the view, and a chip widens it again", async ({ page }) => {
  await open(page, "cardinality");
  await link(page, "room_celsius").click();
  await expect(column(page, "Labels", 1)).toHaveText(["room", "house"]);
  await link(page, "room").click();
  await expect(rows(page, "Values of room")).toHaveCount(3);
  await link(page, 'room="hall"').click();
  await expect(tile(page, "Series")).toHaveText("1");

  await page.reload();
  await link(page, "Graph these series").click();
  await expect(editor(page)).toHaveText('room_celsius{room="hall"}');
  await link(page, "Cardinality").click();
  await link(page, "Remove room").click();
  await expect(tile(page, "Series")).toHaveText("3");
});

test("sorts by bytes and by growth", async ({ page }) => {
  await open(page, "cardinality", { label: "job", value: "api", focus: "path", limit: "1" });
  await expect(column(page, "Values of path", 1)).toHaveText(['path="/0"']);
  await button(page, "Growth").click();
  await expect(column(page, "Values of path", 4)).toHaveText(["new"]);

  await open(page, "cardinality", { label: "house", value: "mill", focus: "room" });
  await button(page, "Bytes").click();
  await expect(page.locator("th.sorted").first()).toHaveText("Bytes");
  // A constant takes the least room.
  await expect(column(page, "Values of room", 1).last()).toHaveText('room="cellar"');
});

test("says when a period has no series", async ({ page }) => {
  await open(page, "cardinality", { end: "2020-01-01" });
  await expect(page.getByText("No series have samples in this period.")).toBeVisible();
});
