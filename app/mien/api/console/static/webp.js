// The service applies a WebP's EXIF orientation, and browsers do not.

const CHUNK_HEADER_BYTES = 8;
const FILE_HEADER_BYTES = 12;
const IFD_ENTRY_BYTES = 12;
const ORIENTATION_TAG = 0x0112;
// The linear part of the canvas transform that makes each orientation upright.
const TRANSFORMS = {
  2: [-1, 0, 0, 1],
  3: [-1, 0, 0, -1],
  4: [1, 0, 0, -1],
  5: [0, 1, 1, 0],
  6: [0, 1, -1, 0],
  7: [0, -1, -1, 0],
  8: [0, -1, 1, 0],
};

const readFourCc = (buffer, offset) => String.fromCharCode(...new Uint8Array(buffer.slice(offset, offset + 4)));

/** Resolves to an upright copy of a rotated or mirrored WebP, and to `file` for any other. */
export async function applyWebpOrientation(file) {
  if (readFourCc(await file.slice(0, FILE_HEADER_BYTES).arrayBuffer(), 8) !== "WEBP") return file;
  const buffer = await file.arrayBuffer();
  const chunkOffset = findExifChunk(buffer);
  const transform = chunkOffset && TRANSFORMS[readOrientation(buffer, chunkOffset + CHUNK_HEADER_BYTES)];
  if (!transform) return file;
  // The chunk is renamed, so that a browser that does read it cannot rotate the image twice.
  const bitmap = await createImageBitmap(new Blob([file.slice(0, chunkOffset), "JUNK", file.slice(chunkOffset + 4)]));
  const [width, height] = transform[0] ? [bitmap.width, bitmap.height] : [bitmap.height, bitmap.width];
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.setTransform(...transform, width / 2, height / 2);
  context.drawImage(bitmap, -bitmap.width / 2, -bitmap.height / 2);
  return context.canvas.convertToBlob({ type: "image/jpeg" });
}

function findExifChunk(buffer) {
  for (let offset = FILE_HEADER_BYTES; offset + CHUNK_HEADER_BYTES <= buffer.byteLength; ) {
    if (readFourCc(buffer, offset) === "EXIF") return offset;
    const size = new DataView(buffer).getUint32(offset + 4, true);
    offset += CHUNK_HEADER_BYTES + size + (size % 2);
  }
}

/** Read the first TIFF directory at `offset`. Some writers keep the prefix that it has in a JPEG. */
function readOrientation(buffer, offset) {
  const view = new DataView(buffer, offset + (readFourCc(buffer, offset) === "Exif" ? "Exif\0\0".length : 0));
  const isLittleEndian = readFourCc(buffer, view.byteOffset).startsWith("II");
  const directory = view.getUint32(4, isLittleEndian);
  for (let index = 0; index < view.getUint16(directory, isLittleEndian); index += 1) {
    const entry = directory + 2 + index * IFD_ENTRY_BYTES;
    if (view.getUint16(entry, isLittleEndian) === ORIENTATION_TAG) return view.getUint16(entry + 8, isLittleEndian);
  }
}
