"""One photograph's bytes, as an upright 8-bit RGB picture."""

import io
import warnings

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from timbercube.errors import InputError, LimitError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
MAX_BYTES = 2**28
MAX_PIXELS = 80_000_000
MIN_SIDE = 32
LARGE_PIXELS = 1_000_000

# MAX_PIXELS is the tighter limit, and gives the image a row of its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# A photograph is no map.
warnings.filterwarnings("ignore", "Dataset has no geotransform")


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise LimitError(f"The file is past the limit of {MAX_BYTES:,} bytes. Save it smaller.")


def decode(data: bytes, side: int) -> Image.Image:
    """The picture, shrunk by a whole factor for as long as its shorter side keeps `side` pixels."""
    too_large = LimitError(f"The image is past the limit of {MAX_PIXELS:,} pixels. Save it smaller.")
    try:
        picture: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        if min(picture.size) < MIN_SIDE:
            raise InputError(f"The image is {picture.width}×{picture.height} pixels; each side needs {MIN_SIDE}.")
        if _is_large_plain_png(picture, data):
            picture.verify()  # GDAL checks no checksums
            return Image.merge("RGB", [_reduced(Image.fromarray(band), side) for band in _png_bands(data)])
        picture.draft("RGB", (side, side))
        ImageOps.exif_transpose(picture, in_place=True)
        return _reduced(_rgb(picture), side)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise InputError("The file is not a JPEG, PNG or TIFF image. Export it as one of those.") from None
    except Exception:  # The decoders raise a dozen kinds on damaged files.
        raise InputError("The image is damaged or cut short. Copy or export it again.") from None


def _reduced(picture: Image.Image, side: int) -> Image.Image:
    factor = min(picture.size) // side
    return picture.reduce(factor) if factor > 1 else picture


def _is_large_plain_png(picture: Image.Image, data: bytes) -> bool:
    if picture.format != "PNG" or picture.width * picture.height < LARGE_PIXELS:
        return False
    eight_bit_rgb = data[24:26] == b"\x08\x02" and not picture.has_transparency_data
    # PNG's own getexif decodes every pixel, in case the metadata follows them.
    return eight_bit_rgb and ExifTags.Base.Orientation not in Image.Image.getexif(picture) and b"eXIf" not in data


def _png_bands(data: bytes) -> np.ndarray:
    """GDAL inflates a whole PNG at once, three times as fast as Pillow."""
    from rasterio.io import MemoryFile

    with MemoryFile(data) as file, file.open(driver="PNG") as png:
        return png.read()


def _rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # Cameras put 10, 12 or 16 bits in a 16-bit file, and Pillow would clip them all at 255.
        values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0).clip(0)
        white = next((top for top in (1, 255, 1023, 4095, 65535) if values.max() <= top), values.max())
        picture = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    if picture.has_transparency_data:
        # What hides under transparent pixels is arbitrary: crop to what shows, and fill any holes with its mean.
        picture = picture.convert("RGBA")
        alpha = picture.getchannel("A")
        if alpha.getextrema()[0] != 255:
            mean = picture.resize((1, 1), Image.Resampling.BOX).convert("RGB").resize(picture.size)
            mean.paste(picture, mask=alpha)
            return mean.crop(alpha.getbbox())
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def jpeg(picture: Image.Image, side: int) -> bytes:
    """A small copy for a page, without the original's metadata."""
    small, file = picture.copy(), io.BytesIO()
    small.thumbnail((side, side), Image.Resampling.BILINEAR)
    small.save(file, "JPEG", quality=80, comment=b"")
    return file.getvalue()
