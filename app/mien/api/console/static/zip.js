// A ZIP reader (APPNOTE.TXT, with ZIP64). It holds only the central directory in memory, and expands a member on demand.

import { readBlob } from "./api.js";

const MAX_MEMBER_COUNT = 20_000; // Files, as the import plan allows.
const MAX_DIRECTORY_BYTES = 16 * 2 ** 20;
const MAX_EXPANSION_RATIO = 100; // Of the whole archive, once it expands beyond MIN_LIMITED_BYTES.
const MIN_LIMITED_BYTES = 100 * 2 ** 20;
const SIGNATURES = { member: 0x04034b50, entry: 0x02014b50, end: 0x06054b50, locator: 0x07064b50 };
const HEADER_BYTES = { member: 30, entry: 46, end: 22, locator: 20, zip64End: 56 };
const MAX_COMMENT_BYTES = 0xffff;
const ZIP64_MARKER = 0xffffffff;
const ZIP64_EXTRA_ID = 1;
const [ENCRYPTED_FLAG, UTF8_FLAG] = [0x1, 0x800];
const [STORED, DEFLATED] = [0, 8];
// The characters from 0x80 of the code pages that TextDecoder lacks.
const CODE_PAGES = {
  cp437:
    "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐" +
    "└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\xa0",
  cp850:
    "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒáíóúñÑªº¿®¬½¼¡«»░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐" +
    "└┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈıÍÎÏ┘┌█▄¦Ì▀ÓßÔÒõÕµþÞÚÛÙýÝ¯´\xad±‗¾¶§÷¸°¨·¹³²■\xa0",
};
const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit += 1) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});

export class NameEncodingError extends Error {}

const readView = async (file, offset, length) => new DataView(await readBlob(file.slice(offset, offset + length)));
const getUint64 = (view, offset) => Number(view.getBigUint64(offset, true));

/** Resolves to a Map from each file's name to its member. `encoding` is that of names that are not marked as UTF-8. */
export async function listMembers(file, encoding) {
  let members;
  try {
    members = parseDirectory(await readDirectory(file), encoding);
  } catch (error) {
    throw error instanceof RangeError ? new Error("The file is not a ZIP archive, or is truncated.") : error;
  }
  const expandedBytes = [...members.values()].reduce((total, { size }) => total + size, 0);
  if (expandedBytes > Math.max(MIN_LIMITED_BYTES, MAX_EXPANSION_RATIO * file.size))
    throw new Error(`The archive expands to over ${MAX_EXPANSION_RATIO} times its size, which photos do not.`);
  return members;
}

/** Throws RangeError if a record is missing. */
async function readDirectory(file) {
  const tailOffset = Math.max(0, file.size - HEADER_BYTES.locator - HEADER_BYTES.end - MAX_COMMENT_BYTES);
  const tail = await readView(file, tailOffset, file.size);
  let end = tail.byteLength - HEADER_BYTES.end;
  while (tail.getUint32(end, true) !== SIGNATURES.end) end -= 1;
  let [size, offset] = [tail.getUint32(end + 12, true), tail.getUint32(end + 16, true)];
  const locator = end - HEADER_BYTES.locator;
  if (locator >= 0 && tail.getUint32(locator, true) === SIGNATURES.locator) {
    const record = await readView(file, getUint64(tail, locator + 8), HEADER_BYTES.zip64End);
    [size, offset] = [getUint64(record, 40), getUint64(record, 48)];
  }
  if (offset + size > file.size) throw new RangeError();
  if (size > MAX_DIRECTORY_BYTES) throw buildCountError();
  return readView(file, offset, size);
}

function buildCountError() {
  return new Error(`The archive has over ${MAX_MEMBER_COUNT.toLocaleString("en")} files. Split it, or use mien import.`);
}

function parseDirectory(view, encoding) {
  const members = new Map();
  for (let offset = 0; offset < view.byteLength; ) {
    const getUint16 = (position) => view.getUint16(offset + position, true);
    const getUint32 = (position) => view.getUint32(offset + position, true);
    if (getUint32(0) !== SIGNATURES.entry) throw new RangeError();
    const [flags, nameLength, extraLength, commentLength] = [8, 28, 30, 32].map(getUint16);
    const nameBytes = new Uint8Array(view.buffer, offset + HEADER_BYTES.entry, nameLength);
    const name = decodeName(nameBytes, flags & UTF8_FLAG ? "utf-8" : encoding);
    const extra = new DataView(view.buffer, nameBytes.byteOffset + nameLength, extraLength);
    const [size, compressedSize, headerOffset] = resolveZip64Values([24, 20, 42].map(getUint32), extra);
    if (!/[/\\]$/.test(name))
      members.set(name, { flags, method: getUint16(10), crc: getUint32(16), size, compressedSize, headerOffset });
    if (members.size > MAX_MEMBER_COUNT) throw buildCountError();
    offset += HEADER_BYTES.entry + nameLength + extraLength + commentLength;
  }
  return members;
}

function decodeName(bytes, encoding) {
  if (encoding in CODE_PAGES)
    return Array.from(bytes, (byte) => CODE_PAGES[encoding][byte - 0x80] ?? String.fromCharCode(byte)).join("");
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new NameEncodingError(`The file names are not ${encoding}. Choose the encoding of the system that made the ZIP.`);
  }
}

/** Replace each marker in `values` with the next 64-bit value of the ZIP64 extra field. */
function resolveZip64Values(values, extra) {
  if (!values.includes(ZIP64_MARKER)) return values;
  let offset = 0;
  while (extra.getUint16(offset, true) !== ZIP64_EXTRA_ID) offset += 4 + extra.getUint16(offset + 2, true);
  let index = 0;
  return values.map((value) => (value === ZIP64_MARKER ? getUint64(extra, offset + 4 + 8 * index++) : value));
}

/** Resolves to the member's content as a Blob. Expansion stops at the declared size, which is at most `maxBytes`. */
export async function readMember(file, { flags, method, crc, size, compressedSize, headerOffset }, maxBytes) {
  if (flags & ENCRYPTED_FLAG) throw new Error("The file is encrypted. Create the ZIP without a password.");
  if (method !== STORED && method !== DEFLATED)
    throw new Error(`Compression method ${method} is not supported. Create the ZIP with Deflate.`);
  if (Math.max(size, compressedSize) > maxBytes) throw new Error(`The file is over ${Math.ceil(maxBytes / 2 ** 20)} MB.`);
  const corruptionError = new Error("The file is corrupt in the ZIP archive.");
  const header = await readView(file, headerOffset, HEADER_BYTES.member);
  if (header.byteLength < HEADER_BYTES.member || header.getUint32(0, true) !== SIGNATURES.member) throw corruptionError;
  const start = headerOffset + HEADER_BYTES.member + header.getUint16(26, true) + header.getUint16(28, true);
  const stream = file.slice(start, start + compressedSize).stream();
  const content = new Uint8Array(size);
  let length = 0;
  const write = (chunk) => {
    content.set(chunk, length); // Throws beyond `size`, which cancels the stream.
    length += chunk.length;
  };
  await (method === STORED ? stream : stream.pipeThrough(new DecompressionStream("deflate-raw")))
    .pipeTo(new WritableStream({ write }))
    .catch(() => Promise.reject(corruptionError));
  if (length !== size || computeCrc32(content) !== crc) throw corruptionError;
  return new Blob([content]);
}

function computeCrc32(bytes) {
  let crc = -1;
  for (let index = 0; index < bytes.length; index += 1) crc = CRC_TABLE[(crc ^ bytes[index]) & 0xff] ^ (crc >>> 8);
  return ~crc >>> 0;
}
