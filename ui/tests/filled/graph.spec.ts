import {
  addressOf,
  button,
  column,
  END,
  expect,
  link,
  open,
  pixelsOf,
  readChart,
  rows,
  test,
} from "../support";

const FIRST_LINE = [0x0f, 0x93, 0x9f];
const SECOND_LINE = [0xe2, 0x71, 0x1d];

test("draws each series, with a legend that sums it up and picks it", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius", step: "1m" });
  await expect(column(page, "Legend", 1)).toHaveText([
    'room="attic"',
    'room="cellar"',
    'room="hall"',
  ]);
  await expect(rows(page, "Legend").first().locator(".number")).toHaveText([
    "20",
    "23",
    "26",
    "26",
  ]);
  await expect(page.locator(".common")).toHaveText('All have room_celsius house="mill"');
  await expect.poll(() => pixelsOf(page, FIRST_LINE)).toBeGreaterThan(500);

  await button(page, 'room="cellar"').click();
  await expect.poll(() => pixelsOf(page, FIRST_LINE)).toBe(0);
  expect(await pixelsOf(page, SECOND_LINE)).toBeGreaterThan(500);
  await button(page, 'room="hall"').click({ modifiers: ["Shift"] });
  expect(await readChart(page, "Graph", "End")).toBe(
    '2024-03-01 17:30:00 room="hall" 12 room="cellar" 8',
  );

  await button(page, "Last").click();
  await expect(column(page, "Legend", 5)).toHaveText(["26", "12", "8"]);
});

test("has a tooltip for the mouse and for the keys", async ({ page }) => {
  await open(page, "query", { expr: 'room_celsius{room="attic"}', step: "1m" });
  await page.locator(".u-over").hover();
  expect(await readChart(page, "Graph")).toMatch(/^2024-03-01 17:00:00 room_celsius .* 23$/);
  expect(await readChart(page, "Graph", "Home", "ArrowRight", "Shift+ArrowRight")).toMatch(
    /^2024-03-01 16:41:00 .* 21.1$/,
  );
});

test("zooms by dragging and by keys, and goes back", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius" });
  const area = page.locator(".u-over");
  await area.hover();
  const { x, y, width } = (await area.boundingBox()) ?? { x: 0, y: 0, width: 0 };
  await page.mouse.down();
  await page.mouse.move(x + 0.75 * width, y + 50, { steps: 3 });
  await page.mouse.up();
  await expect.poll(() => addressOf(page).range).toMatch(/^(14m5\ds|15m(\d+s)?)$/);
  expect(addressOf(page).end).toMatch(/T11:4(4:5|5:0)/);

  await page.goBack();
  await expect(page.getByLabel("Range", { exact: true })).toHaveValue("1h");
  await expect(page.locator(".summary")).toContainText("every 10s");
  await readChart(page, "Graph", "End");
  await page.keyboard.press("+");
  expect(addressOf(page)).toEqual({ expr: "room_celsius", range: "30m", end: END });
  await page.keyboard.press("-");
  expect(addressOf(page)).toMatchObject({ range: "1h", end: "2024-03-01T12:15:00Z" });
});

test("a link holds all that was set", async ({ page, context }) => {
  await open(page, "query", { expr: "room_celsius" });
  await button(page, "6h").click();
  await page.getByLabel("Until", { exact: true }).fill("2024-03-01 17:00");
  await page.keyboard.press("Enter");
  await button(page, "Table").click();

  const other = await context.newPage();
  await other.goto(page.url());
  expect(addressOf(other)).toMatchObject({ range: "6h", end: "2024-03-01T11:30:00Z" });
  await expect(column(other, "Result", 2)).toHaveText(["23", "8", "13.5"]);
});

test("refuses a bad period, typed or linked", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius", range: "soon" });
  await expect(page.getByRole("alert")).toContainText('The range "soon" is not valid');
  await button(page, "1h").click();
  await page.getByLabel("Until", { exact: true }).fill("2024-02-30");
  await page.keyboard.press("Enter");
  await expect(page.locator("input:invalid")).toHaveCount(1);
  expect(addressOf(page).end).toBe(END);
});

test("says when it shows only some of the series", async ({ page }) => {
  await open(page, "query", { expr: "requests_total" });
  await expect(page.getByText("These are only the first 100 series")).toBeVisible();
  await expect(rows(page, "Legend")).toHaveCount(100);
  await link(page, "Load up to 1,000").click();
  await expect(rows(page, "Legend")).toHaveCount(150);
  await expect(page.locator(".notice")).toHaveCount(0);
});

test("passes on the server's notes", async ({ page }) => {
  await open(page, "query", { expr: "quantile(2, room_celsius)" });
  await expect(page.locator(".notice.warning")).toContainText("quantile value should be between");
  await expect(column(page, "Legend", 5)).toHaveText(["+Inf"]);
});
