// Times zooms of the Query view in Chromium, for bench/zoom.py.
// Usage: zoom.js URL EXPRESSION RANGE@END...
// Prints a JSON list: for each period, the milliseconds from its address to its painted chart.

import { argv } from "node:process";

import { chromium } from "@playwright/test";

import config from "../playwright.config.js";

/** Runs in the page. A drag across the graph also ends in a new address. */
async function timeRedraw(address) {
  const output = document.querySelector(".output");
  const isLoaded = new Promise((resolve) => {
    new MutationObserver((_, observer) => {
      if (output.ariaBusy === "true") return;
      observer.disconnect();
      resolve();
    }).observe(output, { attributeFilter: ["aria-busy"] });
  });
  const began = performance.now();
  location.hash = address;
  await isLoaded;
  // A task that is queued in a frame runs after that frame's paint.
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const took = performance.now() - began;
  if (!output.querySelector("canvas")) throw new Error(`No chart: ${document.body.innerText}`);
  return took;
}

const [url, expr, ...periods] = argv.slice(2);
const browser = await chromium.launch(config.use.launchOptions);
try {
  const page = await browser.newPage();
  await page.goto(url);
  await page.getByRole("table", { name: "Metrics" }).waitFor();
  const times = [];
  for (const [range, end] of periods.map((period) => period.split("@"))) {
    const parameters = new URLSearchParams({ expr, range, end });
    times.push(await page.evaluate(timeRedraw, `#/query?${parameters}`));
  }
  console.log(JSON.stringify(times));
} finally {
  await browser.close();
}
