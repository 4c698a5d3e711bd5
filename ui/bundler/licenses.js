import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const RULE = "=".repeat(80);

function noticeOf(folder) {
  const read = (name) => readFileSync(join(folder, name), "utf8").trim();
  const { name, version, license } = JSON.parse(read("package.json"));
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|notice)/i.test(file));
  if (texts.length === 0) throw new Error(`${name} is bundled, but has no licence file`);
  const body = texts.sort().map(read).join("\n\n");
  return `${RULE}\n${name} ${version} (${license}), bundled in the page\n${RULE}\n\n${body}\n\n`;
}

/** The licence texts of the npm packages that these source files belong to. */
export function licensesOf(paths) {
  const folders = paths.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
  const notices = [...new Set(folders)].sort().map(noticeOf);
  return `Millrace includes the software below, under these licences.\n\n${notices.join("")}`;
}
