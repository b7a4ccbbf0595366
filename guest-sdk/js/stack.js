// Call stacks, in terms of the author's files.

/**
 * For each line of the bundle, the spans that come from the author's files. `bundle.mjs` appends this function.
 * @returns {Record<string, [column: number, place: string, text: string][]>}
 */
// @ts-ignore
const origins = () => tensorcellOrigins();

/** The frames of a stack that lie in the author's files. */
export function frames(/** @type {string} */ stack) {
  const lines = origins();
  return [...stack.matchAll(/^(.*?)@.*entry\.js:(\d+):(\d+)$/gm)].flatMap(([, name, line, column]) => {
    const [, place, text] = lines[line]?.findLast(([start]) => start < Number(column)) ?? [];
    if (!place) return [];
    const colon = place.lastIndexOf(":");
    const own = { file: place.slice(0, colon), line: Number(place.slice(colon + 1)), place, text };
    return [{ name: name.replace(/^async\*|\/?<.*/g, "") || "<anonymous>", ...own }];
  });
}
