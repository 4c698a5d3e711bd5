import {
  button,
  column,
  editor,
  expect,
  expectNoOverflow,
  link,
  open,
  pixelsOf,
  readChart,
  test,
} from "../support";

const [LIGHT_PAGE, DARK_PAGE] = ["rgb(244, 246, 247)", "rgb(13, 19, 23)"];
const DARK_LINE = [0x35, 0xbd, 0xc9];

test("follows the system's theme, until another is chosen", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius" });
  await expect(page.locator("canvas")).toBeVisible();
  await expect(page.locator("body")).toHaveCSS("background-color", LIGHT_PAGE);
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(page.locator("body")).toHaveCSS("background-color", DARK_PAGE);
  await expect.poll(() => pixelsOf(page, DARK_LINE)).toBeGreaterThan(500);

  await button(page, "Theme Auto").click();
  await expect.poll(() => pixelsOf(page, DARK_LINE)).toBe(0);
  await page.reload();
  await expect(button(page, "Theme Light")).toBeVisible();
  await expect(page.locator("body")).toHaveCSS("background-color", LIGHT_PAGE);
});

test("shows times in UTC on request", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius" });
  expect(await readChart(page, "Graph", "End")).toMatch(/^2024-03-01 17:30:00/);
  await button(page, "Time Local").click();
  await expect(page.getByLabel("Until", { exact: true })).toHaveValue("2024-03-01 12:00:00");
  expect(await readChart(page, "Graph", "End")).toMatch(/^2024-03-01 12:00:00/);
});

test("the keyboard reaches the editor, leaves it, and keeps its place", async ({ page }) => {
  await open(page, "query", { expr: "room_celsius" });
  await expect(page.locator("canvas")).toBeVisible();
  await page.keyboard.press("/");
  await expect(editor(page)).toBeFocused();
  await page.keyboard.press("Tab");
  await expect(button(page, "Run")).toBeFocused();

  await page.getByRole("application").press("-");
  await expect(page.locator(".summary")).toContainText("every 30s");
  await expect(page.getByRole("application")).toBeFocused();

  await open(page, "cardinality");
  await link(page, "room_celsius").press("Enter");
  await expect(column(page, "Metrics", 1)).toHaveCount(1);
  await page.keyboard.press("Tab");
  await expect(link(page, "room_celsius")).toBeFocused();
});

test("no view is wider than a phone", async ({ page }) => {
  await page.setViewportSize({ width: 360, height: 740 });
  const views: [string, Record<string, string>, string][] = [
    ["query", {}, "table[aria-label=Metrics]"],
    ["query", { expr: "note" }, ".legend"],
    ["query", { expr: "note / 3", show: "table" }, "td.exact"],
    ["query", { expr: "latency_seconds" }, ".heat-scale"],
    ["cardinality", { focus: "text" }, ".rankings"],
    ["status", {}, "table[aria-label=Refusals]"],
  ];
  for (const [view, parameters, sign] of views) {
    await open(page, view, parameters);
    await expect(page.locator(sign).first()).toBeVisible();
    await expectNoOverflow(page, sign);
  }
});
