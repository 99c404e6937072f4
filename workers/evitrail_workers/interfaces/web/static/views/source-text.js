// Cuts a part of a document where its chunks start, and where its marks start and end.
// The server counts code points, and a JavaScript string counts UTF-16 units.

// Gives [{chunk, pieces: [{text, isMarked}]}]. Text before the first chunk has no chunk.
export function sectionsOf({ text, start, chunks }, marks) {
  const letters = [...text];
  const end = start + letters.length;
  const starts = [start, ...chunks.map((chunk) => Math.max(start, chunk.start)), end];

  function piecesOf(from, to) {
    const inside = marks.flat().filter((cut) => from < cut && cut < to);
    const cuts = [...new Set([from, ...inside, to])].sort((a, b) => a - b);
    return cuts.slice(1).map((cut, at) => ({
      text: letters.slice(cuts[at] - start, cut - start).join(""),
      isMarked: marks.some(([first, last]) => first <= cuts[at] && cut <= last),
    }));
  }

  return [null, ...chunks]
    .map((chunk, at) => ({ chunk, pieces: piecesOf(starts[at], starts[at + 1]) }))
    .filter(({ chunk, pieces }) => pieces.some((piece) => chunk || piece.text.trim()));
}
