// Builds the app and its service worker beside dist/, then swaps them in: a relay may be serving dist/.
import { createHash } from "node:crypto";
import {
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join, relative } from "node:path";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { build } from "vite";

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .sort();

async function buildWorker(outDir) {
  const files = filesIn(outDir);
  const hash = createHash("sha256");
  for (const file of files) hash.update(readFileSync(file));
  const shell = files.map((file) => relative(outDir, file).replace(/^index\.html$/, "./"));
  await build({
    configFile: false,
    publicDir: false,
    logLevel: "warn",
    define: { BUILD: JSON.stringify(hash.digest("hex").slice(0, 16)), SHELL: JSON.stringify(shell) },
    build: {
      outDir,
      emptyOutDir: false,
      lib: { entry: "src/worker/sw.ts", formats: ["iife"], name: "worker", fileName: () => "sw.js" },
    },
  });
}

/** See `chooseManifest` in src/device/platform.ts. */
function addManifestWithoutStart(outDir) {
  const { start_url: _, ...manifest } = JSON.parse(readFileSync(join(outDir, "manifest.webmanifest")));
  writeFileSync(join(outDir, "from-link.webmanifest"), JSON.stringify(manifest));
}

function compress(outDir) {
  for (const file of filesIn(outDir).filter((name) => /\.(js|css|svg)$/.test(name))) {
    const bytes = readFileSync(file);
    writeFileSync(`${file}.br`, brotliCompressSync(bytes));
    writeFileSync(`${file}.gz`, gzipSync(bytes, { level: 9 }));
  }
}

const scratch = mkdtempSync(".build-");
try {
  const outDir = join(scratch, "new");
  await build({ build: { outDir } });
  addManifestWithoutStart(outDir);
  await buildWorker(outDir);
  compress(outDir);
  if (existsSync("dist")) renameSync("dist", join(scratch, "old"));
  renameSync(outDir, "dist");
} finally {
  rmSync(scratch, { recursive: true });
}
