// tests/test_web_ui.py starts the server, and names it in MILLRACE_URL.

import { execSync } from "node:child_process";
import { env } from "node:process";

import { defineConfig } from "@playwright/test";

export default defineConfig({
  testDir: "tests",
  workers: 1,
  forbidOnly: Boolean(env.CI),
  reporter: "list",
  // Nothing is timed, and the machine may be busy.
  timeout: 180_000,
  expect: { timeout: 30_000 },
  use: {
    baseURL: env.MILLRACE_URL,
    timezoneId: "Asia/Kolkata",
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: env.CHROMIUM_BIN ?? execSync("command -v chromium").toString().trim(),
      args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    },
  },
});
