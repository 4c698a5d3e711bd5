import { readFile } from "node:fs/promises";

import { test as base, expect, type Locator, type Page } from "@playwright/test";

export { expect };

/** Where the samples of tests/test_web_ui.py end. The browser's zone is UTC+05:30. */
export const END = "2024-03-01T12:00:00Z";

/** Fails a test if its page throws, breaks its policy, opens a dialog, or asks outside its prefix. */
export const test = base.extend({
  page: async ({ page, baseURL }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
    page.on("console", (message) => {
      if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
    });
    page.on("request", (request) => {
      const url = request.url().replace(/\/\/[^/]*@/, "//");
      if (!url.startsWith(String(baseURL).replace(/\/$/, ""))) faults.push(`request: ${url}`);
    });
    await use(page);
    expect(faults).toEqual([]);
  },
});

export async function open(page: Page, view: string, parameters: Record<string, string> = {}) {
  await page.goto(`./#/${view}?${new URLSearchParams({ end: END, ...parameters }).toString()}`);
}

/** Changes some fields in the server's answers at `path`, for a state that is hard to bring about. */
export async function amend(page: Page, path: string, fields: object) {
  await page.route(`**/${path}`, async (route) => {
    const { data } = (await (await route.fetch()).json()) as { data: object };
    await route.fulfill({ json: { data: { ...data, ...fields } } });
  });
}

export function addressOf(page: Page): Record<string, string> {
  return Object.fromEntries(new URLSearchParams(page.url().split("?")[1]));
}

export function editor(page: Page): Locator {
  return page.getByRole("textbox", { name: "PromQL expression" });
}

export function button(page: Page, name: string): Locator {
  return page.getByRole("button", { name, exact: true });
}

export function link(page: Page, name: string): Locator {
  return page.getByRole("link", { name, exact: true });
}

export function tile(page: Page, name: string): Locator {
  return page.getByRole("group", { name, exact: true }).locator(".figure");
}

export function rows(page: Page, table: string): Locator {
  return page.getByRole("table", { name: table, exact: true }).locator("tbody tr");
}

export function column(page: Page, table: string, number: number): Locator {
  return rows(page, table).locator(`td:nth-child(${number})`);
}

/** The tooltip's text after these keys. */
export async function readChart(page: Page, name: string, ...keys: string[]): Promise<string> {
  const chart = page.getByRole("application", { name });
  await expect(chart.locator("canvas")).toBeVisible();
  for (const key of keys) await chart.press(key);
  await expect(chart.getByRole("status")).toBeVisible();
  return (await chart.getByRole("status").innerText()).replace(/\s+/g, " ");
}

/** How many pixels of the page's first chart have about this colour. */
export function pixelsOf(page: Page, color: number[]): Promise<number> {
  return page
    .locator("canvas")
    .first()
    .evaluate((canvas: HTMLCanvasElement, wanted) => {
      const data =
        canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
      let count = 0;
      for (let at = 0; at < data.length; at += 4) {
        if (wanted.every((part, i) => Math.abs((data[at + i] ?? 0) - part) < 8)) count++;
      }
      return count;
    }, color);
}

export async function expectNoOverflow(page: Page, message?: string) {
  const overflowing = () =>
    [...document.querySelectorAll("html, .table")].filter((e) => e.scrollWidth > e.clientWidth);
  await expect.poll(() => page.evaluate(overflowing), { message }).toEqual([]);
}

export async function download(page: Page, format: string): Promise<Buffer> {
  const saved = page.waitForEvent("download");
  await button(page, `Download ${format}`).click();
  expect((await saved).suggestedFilename()).toMatch(`.${format.toLowerCase()}`);
  return readFile(await (await saved).path());
}

/** Keeps a core busy for many minutes, in little memory. */
export const ENDLESS_QUERY =
  "max_over_time(quantile_over_time(0.5, sin(vector(time()))[2d:1s])[2d:1s])";
