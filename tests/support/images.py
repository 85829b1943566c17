"""Builds test photos from the fixtures' faces, and enrolls them."""

import io
import zipfile

from PIL import Image


def encode_image(image, image_format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **({"quality": 92} if image_format == "JPEG" else {}) | options)
    return buffer.getvalue()


def create_group_photo(paths, scale=2):
    """Return a JPEG of the faces at `paths`, from left to right."""
    cell_size = 150 * scale
    canvas = Image.new("L", (cell_size * len(paths), cell_size), 60)
    for index, path in enumerate(paths):
        canvas.paste(Image.open(path).resize((92 * scale, 112 * scale)), (index * cell_size + 29 * scale, 19 * scale))
    return encode_image(canvas)


def write_zip(path, contents_by_name, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content if isinstance(content, bytes | str) else content.read_bytes())
    return path


def enroll_people(collection, orl, person_count, photos_per_person=1):
    for person in list(orl)[:person_count]:
        for photo in orl[person][:photos_per_person]:
            collection.enroll(person, photo, force=True)  # A change of pose can be refused as a mismatch.
    return collection
