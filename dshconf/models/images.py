"""Pictures in a form that every provider takes."""

from __future__ import annotations

import base64
import contextlib
import io
import zlib
from typing import NamedTuple

from dshconf.session.events import Image

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
_ORIENTATION = 0x0112  # the EXIF tag


class Fitted(NamedTuple):
    """An image that is ready to send, and its sizes in pixels."""

    image: Image
    size: tuple[int, int]  # as it was given
    sent: tuple[int, int]


def fit(image: Image, max_side: int, max_bytes: int) -> Image:
    """The image itself if it is within the limits and is what it claims to be, or if it cannot be decoded."""
    import PIL.Image

    with contextlib.suppress(ValueError, OSError, SyntaxError, PIL.Image.DecompressionBombError):
        picture = PIL.Image.open(io.BytesIO(data := base64.b64decode(image.data)), formats=_FORMATS)
        is_plain = picture.format in ("PNG", "JPEG") and picture.get_format_mimetype() == image.media_type
        is_upright = picture.getexif().get(_ORIENTATION, 1) == 1
        if not (is_plain and is_upright and max(picture.size) <= max_side and len(data) <= max_bytes):
            return fitted(data, max_side, max_bytes).image
    return image


def fitted(data: bytes, max_side: int = 2000, max_png: int = 1_000_000) -> Fitted:
    """Decoded and encoded anew, as JPEG if a PNG would be over `max_png` bytes. Raises `ValueError` if it is none."""
    import PIL.Image
    import PIL.ImageOps

    try:
        picture = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(_mended(data)), formats=_FORMATS))
        if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
            picture = picture.point(lambda value: value / 256)
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    except (OSError, SyntaxError, EOFError, PIL.Image.DecompressionBombError) as error:
        raise ValueError(error) from error
    size, kind = picture.size, "png"
    picture.thumbnail((max_side, max_side))
    picture.save(encoded := io.BytesIO(), kind)
    if encoded.tell() > max_png:
        flat, kind = PIL.Image.new("RGB", picture.size, "white"), "jpeg"
        flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
        flat.save(encoded := io.BytesIO(), kind, quality=85)
    return Fitted(Image(f"image/{kind}", base64.b64encode(encoded.getvalue()).decode()), size, picture.size)


def _mended(data: bytes) -> bytes:
    """A PNG without the ancillary chunks whose checksums are wrong. Browsers skip those; Pillow refuses the file."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept, start = bytearray(data[:8]), 8
    while chunk := data[start : start + 12 + int.from_bytes(data[start : start + 4])]:
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
        start += len(chunk)
    return bytes(kept)
