"""Pictures and sound, from whatever a program holds them in."""

import base64
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _core
from ._inputs import Input, native_input, native_path, native_text
from .errors import InvalidArgumentError
from .results import Message

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Media:
    """A picture or a sound, which never changes. A message takes the same sources as they are.

    Args:
        source: A path, a file's bytes, an open binary file, a Pillow image, or an array. Pixels are uint8, or floats
            from 0 to 1, and grey, RGB or RGBA. Samples are int16, int32, or floats from -1 to 1.
        sample_rate: Makes an array a sound.
    """

    def __init__(self, source: object, *, sample_rate: int | None = None) -> None:
        self._native: _core.Media = _read(source) if sample_rate is None else _read_samples(source, sample_rate)
        self.mime_type: str = self._native.mime_type()
        self.kind: Literal["image", "audio"] = "image" if self.mime_type.startswith("image/") else "audio"

    def __bytes__(self) -> bytes:
        """A whole file, from which an equal value can be made."""
        return self._native.bytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Media) and self._native.hash() == other._native.hash()

    def __hash__(self) -> int:
        return hash(self._native.hash())

    def __repr__(self) -> str:
        return f"<dunnock.Media {self.mime_type} {self._native.hash()[:4].hex()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Media, (bytes(self),)


def _read(source: object) -> _core.Media:
    if isinstance(source, Media):
        return source._native
    if isinstance(source, str | os.PathLike):
        return _core.media_from_file(native_path("./-" if os.fspath(source) == "-" else source))
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.media_from_bytes(bytes(source))
    if _is_pillow_image(source):
        return _read_pillow_image(source)
    if hasattr(source, "__array__"):
        return _read_pixels(source)
    if hasattr(source, "read") and isinstance(data := source.read(), bytes):
        return _core.media_from_bytes(data)
    raise TypeError(
        f"a picture or a sound must be a path, bytes, a Pillow image or an array, not {type(source).__name__}"
    )


def _is_pillow_image(source: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(source, sys.modules["PIL.Image"].Image)


def _read_pillow_image(image: Any) -> _core.Media:
    import numpy as np
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    # Pillow's own conversion would clip these modes at 255.
    if image.mode.startswith("I;16"):
        return _read_pixels((np.asarray(image) >> 8).astype(np.uint8))
    return _read_pixels(image if image.mode in ("I", "F") else image.convert("RGBA"))


def _read_pixels(source: object) -> _core.Media:
    import numpy as np

    pixels: NDArray[Any] = np.asarray(source)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)  # As PyTorch has them.
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise InvalidArgumentError(
            f"an array of the shape {np.shape(pixels)} is no picture, and a sound needs a sample_rate"
        )
    if pixels.dtype != np.uint8:
        top = 255 if pixels.dtype.kind in "iu" else 1
        if not np.all((pixels >= 0) & (pixels <= top)):
            raise InvalidArgumentError(f"pixels of the type {pixels.dtype} must be from 0 to {top}")
        pixels = np.rint(pixels * (255 / top)).astype(np.uint8)
    return _core.media_from_pixels(np.ascontiguousarray(pixels))


def _read_samples(source: object, sample_rate: int) -> _core.Media:
    import numpy as np

    samples: NDArray[Any] = np.asarray(source)
    if samples.dtype in (np.int16, np.int32):
        samples = samples / -np.iinfo(samples.dtype).min
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise TypeError("a sample_rate goes with an array of floats, int16 or int32, which has one or two dimensions")
    if samples.ndim == 1:
        samples = samples[:, None]
    elif samples.shape[0] < samples.shape[1]:
        samples = samples.T  # As librosa and torchaudio have them.
    return _core.media_from_samples(np.ascontiguousarray(samples, np.float32), sample_rate)


Prompt = Input | Media | Sequence[str | Media]
"""Text, token ids, a picture or a sound, or a list of texts and media."""


def native_prompt(prompt: Prompt) -> "_core._Prompt":
    """Texts and media become the joined text, the media, and the offset of each in that text."""
    parts: Any = [prompt] if isinstance(prompt, Media) else prompt
    if not isinstance(parts, list | tuple) or not any(isinstance(part, Media) for part in parts):
        return native_input(parts)
    text, media, offsets = b"", [], []
    for part in parts:
        if isinstance(part, Media):
            media.append(part._native)
            offsets.append(len(text))
        else:
            text += native_text(part, "a part beside a Media")
    return text, media, offsets


def with_media_read(message: Message) -> Message:
    """The message with its pictures and sounds as `data:` URLs, so that it is plain JSON and outlasts their files."""
    if not isinstance(message, Mapping):
        return message
    changed = {}
    content: Any = message.get("content")
    # A list in a table that pandas has read is an array of objects.
    if isinstance(content, list | tuple) or str(getattr(content, "dtype", "")) == "object":
        changed["content"] = [_plain_part(part) for part in content]
    elif _is_source(content):
        changed["content"] = [_plain_part(content)]
    if isinstance(images := message.get("images"), list | tuple):  # Ollama's, where a string is base64.
        changed["images"] = [one if isinstance(one, str) else _url(Media(one)) for one in images]
    return {**message, **changed} if changed else message


def is_content(items: Sequence[object]) -> bool:
    """Whether a list holds media and texts, and so is not one of messages."""
    return any(map(_is_source, items)) and all(isinstance(item, str) or _is_source(item) for item in items)


def _is_source(value: object) -> bool:
    kinds = (Media, os.PathLike, bytes, bytearray, memoryview)
    is_array = hasattr(value, "__array__") and not isinstance(value, str)
    return is_array or isinstance(value, kinds) or _is_pillow_image(value) or hasattr(value, "read")


def _url(media: Media) -> str:
    return f"data:{media.mime_type};base64,{base64.b64encode(bytes(media)).decode()}"


def _as_part(media: Media) -> dict[str, Any]:
    return {"type": f"{media.kind}_url", f"{media.kind}_url": {"url": _url(media)}}


def _plain_part(part: Any) -> Any:
    """Reads the shapes of OpenAI and of transformers. What it does not know is left for the library to judge."""
    if not isinstance(part, Mapping):
        return _as_part(Media(part)) if _is_source(part) else part
    if part.get("type") not in ("image", "image_url", "input_image", "audio", "audio_url", "input_audio"):
        return part
    rest = {key: value for key, value in part.items() if key not in ("type", "detail") and value is not None}
    sample_rate = rest.pop("sample_rate", None) or rest.pop("sampling_rate", None)
    if len(rest) != 1:
        return part
    [source] = rest.values()
    if isinstance(source, Mapping):
        if "array" in source:  # As the datasets package has a sound.
            return _as_part(Media(source["array"], sample_rate=source["sampling_rate"]))
        data = source.get("data")
        source = source.get("url", None if isinstance(data, str) else data)
    if source is None or part.keys() & {"file_id"}:
        return part
    if isinstance(source, str) and (source.startswith("data:") or "://" in source):
        return part if part["type"] not in ("image", "audio") else {"type": "image_url", "image_url": {"url": source}}
    if isinstance(source, str):  # Messages may come from strangers, who must not be able to name a file.
        raise InvalidArgumentError("a str in a message is never opened as a file: give a pathlib.Path")
    return _as_part(Media(source, sample_rate=sample_rate))
