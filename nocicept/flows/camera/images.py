"""JPEG and PNG bytes to BGR arrays, and back. A picture's size is checked before it is decoded."""

import io
import warnings
from functools import partial

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from nocicept.contract import Array, Refusal

WIDTH, HEIGHT = 640, 480
"""Every frame is judged at this size."""
MOST_PIXELS = 25_000_000
SIDES = (32, 8192)
_jpeg = partial(simplejpeg.decode_jpeg, colorspace="BGR", fastdct=True, fastupsample=True)

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# One frame is too little work to share out, and the other cores are the fast flows'.
cv2.setNumThreads(1)
# Once glibc has freed a block this large it reuses smaller ones, and no frame pays for new pages.
np.empty(30 * 2**20, np.uint8)


class Unusable(Exception):
    """An image, a mask or a plan that cannot be used."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.refusal = Refusal(reason, detail)


def size_of(data: bytes, name: str = "image") -> tuple[int, int]:
    return _open(data, name).size


def decode(data: bytes, size: tuple[int, int] | None = None, name: str = "image") -> Array:
    """`size` is the only width and height to accept."""
    header = _open(data, name)
    if size and header.size != size:
        sizes = "{}×{}, and the model's {}×{}".format(*header.size, *size)
        raise Unusable("wrong_image_size", f"`{name}` is {sizes}")
    try:
        if header.format != "PNG":
            return _decode_jpeg(data)
        header.verify()
        if (frame := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)) is None:
            raise ValueError("its pixels cannot be read")
    except (OSError, SyntaxError, ValueError) as error:
        raise Unusable("corrupt_image", f"`{name}` is damaged ({error})") from None
    return frame


def encode(frame: Array, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def working(frame: Array) -> Array:
    """Interpolated, since averaging a large frame down would take its noise away."""
    return frame if frame.shape[:2] == (HEIGHT, WIDTH) else cv2.resize(frame, (WIDTH, HEIGHT))


def _open(data: bytes, name: str) -> Image.Image:
    too_large = f"`{name}` is over {MOST_PIXELS // 10**6} megapixels"
    try:
        header = Image.open(io.BytesIO(data), formats=("JPEG", "PNG"))
    except Image.DecompressionBombError:
        raise Unusable("image_too_large", too_large) from None
    except (OSError, ValueError):
        raise Unusable("corrupt_image", f"`{name}` is not a JPEG or PNG in base64") from None
    if header.width * header.height > MOST_PIXELS:
        raise Unusable("image_too_large", too_large)
    if not all(SIDES[0] <= side <= SIDES[1] for side in header.size):
        sizes = "{}×{}, and a side must be {} to {} pixels".format(*header.size, *SIDES)
        raise Unusable("wrong_image_size", f"`{name}` is {sizes}")
    return header


def _decode_jpeg(data: bytes) -> Array:
    """OpenCV and Pillow would fill what is missing with grey, and call it a picture."""
    try:
        return _jpeg(data)
    except ValueError as error:
        # Many USB cameras pad every frame.
        if "extraneous bytes" not in str(error):
            raise
        return _jpeg(data, strict=False)
