import { basename } from "node:path";

import { build } from "esbuild";

/** The page's files by name, and the path of every source that has a byte in them. */
export async function bundle() {
  const { outputFiles, metafile } = await build({
    entryPoints: {
      index: "src/index.html",
      icon: "src/icon.svg",
      page: "src/main.ts",
      style: "src/style/index.css",
    },
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: "assets",
    write: false,
    bundle: true,
    minify: true,
    metafile: true,
    target: ["chrome123", "firefox120", "safari17.5"],
    tsconfigRaw: {}, // The same output, whether or not tsconfig.json is at hand.
    legalComments: "none",
    banner: { js: "// Licences: third-party-licenses.txt" },
  });
  return {
    files: new Map(outputFiles.map((file) => [basename(file.path), Buffer.from(file.contents)])),
    inputs: Object.values(metafile.outputs)
      .flatMap((output) => Object.entries(output.inputs))
      .filter(([, input]) => input.bytesInOutput > 0)
      .map(([path]) => path),
  };
}
