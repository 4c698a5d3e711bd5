// Usage: node bundler/main.js ASSETS.cc LICENSES.txt [LINKED_LICENSES.txt]
// Bundles the page, and writes it as the C++ that src/api/web_ui_assets.h declares.

import { readFileSync, writeFileSync } from "node:fs";
import { argv } from "node:process";

import { bundle } from "./bundle.js";
import { assetsAsCpp } from "./embed.js";
import { licensesOf } from "./licenses.js";

const [assetsPath, licensesPath, linkedPath] = argv.slice(2);
const { files, inputs } = await bundle();
const licenses = licensesOf(inputs) + (linkedPath ? readFileSync(linkedPath, "utf8") : "");
files.set("third-party-licenses.txt", Buffer.from(licenses));
writeFileSync(licensesPath, licenses);
writeFileSync(assetsPath, assetsAsCpp(files));
