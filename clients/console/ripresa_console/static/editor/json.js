// Writes JSON that reads back as the same values. `JSON.stringify` writes -0 as 0.

// Stands for -0 while the text is written. It is random, so that no flow's own text is taken for it.
const MARK = `minus zero ${Math.random()}`;

/** @param {unknown} value */
export function toJson(value, indent = 0) {
  const marked = JSON.stringify(value, (_, each) => (Object.is(each, -0) ? MARK : each), indent);
  // To the server, a plain -0 is the integer 0.
  return marked.replaceAll(`"${MARK}"`, "-0.0");
}
