// How jco bundles a project. The engine reads no source maps, so the bundle carries what its stack traces need.

import { SourceMap } from "node:module";
import { dirname, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const sdk = dirname(fileURLToPath(import.meta.url));
const project = resolve(sdk, "../../..");

/** For each line of the bundle: the column, place and text of each span that comes from the author's files. */
function origins({ code, map }) {
  const mappings = new SourceMap(JSON.parse(map.toString()));
  const texts = new Map(map.sources.map((source, index) => [source, map.sourcesContent[index]?.split("\n")]));
  const lines = {};
  code.split("\n").forEach((line, row) => {
    for (const { index } of line.matchAll(/[\w$]+/g)) {
      const { generatedLine, originalSource, originalLine } = mappings.findEntry(row, index);
      if (generatedLine !== row || !originalSource) continue;
      if (/(^|[\\/])(\.tensorcell|node_modules)[\\/]/.test(originalSource)) break;
      const place = `${originalSource}:${originalLine + 1}`;
      const spans = (lines[row + 1] ??= []);
      const text = texts.get(originalSource)?.[originalLine].trim().slice(0, 200);
      if (spans.at(-1)?.[1] !== place) spans.push([spans.length && index, place, text]);
    }
  });
  return lines;
}

export default {
  external: [/^tensorcell:/],
  resolve: { alias: { "tensorcell-sdk": resolve(sdk, "index.js") } },
  transform: { target: "es2023" },
  output: {
    keepNames: true,
    sourcemap: true,
    sourcemapPathTransform: (source, map) => relative(project, resolve(dirname(map), source)),
  },
  plugins: [
    {
      name: "origins",
      generateBundle(_, bundle) {
        for (const [name, file] of Object.entries(bundle)) {
          if (file.type === "asset") delete bundle[name];
          else file.code += `\nfunction tensorcellOrigins() { return ${JSON.stringify(origins(file))}; }\n`;
        }
      },
    },
  ],
};
