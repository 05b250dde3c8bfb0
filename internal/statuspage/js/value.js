// The start of a value, as text or in hex.
/* exported preview */

const PREVIEW_BYTES = 16384;

/**
 * Reads the start of a body. The rest is not downloaded.
 * @param {Response} reply
 */
async function readStart(reply) {
  const reader = reply.body?.getReader();
  const start = new Uint8Array(PREVIEW_BYTES + 1); // the last byte only shows that there is more
  let length = 0;
  while (reader && length < start.length) {
    const {done, value} = await reader.read();
    if (done) break;
    const part = value.subarray(0, start.length - length);
    start.set(part, length);
    length += part.length;
  }
  await reader?.cancel();
  return {start: start.subarray(0, Math.min(length, PREVIEW_BYTES)), cut: length > PREVIEW_BYTES};
}

/**
 * Returns the bytes as text, unless they are not UTF-8 or hold characters that would not show.
 * @param {Uint8Array} start
 * @param {boolean} cut whether the last character may be incomplete
 */
function asText(start, cut) {
  try {
    const text = new TextDecoder("utf-8", {fatal: true}).decode(start, {stream: cut});
    return /[^\P{Cc}\t\n\r]/u.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

/** @param {Response} reply */
async function preview(reply) {
  const {start, cut} = await readStart(reply);
  const text = asText(start, cut);
  const shown = text ?? Array.from(start, byte => byte.toString(16).padStart(2, "0")).join(" ");
  return {text: cut ? `${shown} …` : shown, isHex: text === undefined};
}
