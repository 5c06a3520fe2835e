"""Files of pictures and sound, and their preprocessing, against Pillow, libsndfile, torchvision and transformers."""

import hashlib
import io
import random
import struct
import subprocess
import zlib

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageOps


class Media:
    def __init__(self, program, path):
        self.program, self.path = program, path

    def __call__(self, command, data, *arguments, dtype=np.float32):
        self.path.write_bytes(data)
        done = subprocess.run([self.program.path, command, self.path, *map(str, arguments)], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        sizes, values = done.stdout.split(b"\n", 1)
        return tuple(map(int, sizes.split())), np.frombuffer(values, dtype)

    def picture(self, data, command="decode", *arguments):
        shape, values = self(command, data, *arguments, dtype=np.uint8)
        return values.reshape(*shape, 3)

    def sound(self, data, command="decode", *arguments):
        (length, rate), samples = self(command, data, *arguments)
        assert length == len(samples)
        return samples, rate

    def error(self, data, command="header", *arguments):
        self.path.write_bytes(data)
        return self.program.error(command, self.path, *arguments).replace(str(self.path), "FILE")


@pytest.fixture
def media(driver, tmp_path):
    return Media(driver("tests/media/media_driver"), tmp_path / "misnamed.txt")


def noise(width, height, channels=3):
    return np.frombuffer(random.Random(width).randbytes(width * height * channels), np.uint8).reshape(height, width, -1)


def saved(image, kind, **options):
    out = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(out, kind, **options)
    return out.getvalue()


def recorded(samples, rate, kind="WAV", subtype=None):
    out = io.BytesIO()
    soundfile.write(out, samples, rate, subtype, format=kind)
    return out.getvalue()


def tone(frequency, rate, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * frequency * np.arange(int(rate * seconds)) / rate)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour, rows, *chunks, interlaced=False):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced))
    data = png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + data + png_chunk(b"IEND", b"")


def as_transformers_sees(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    return np.array(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True, "subsampling": "4:2:2"}),
        ("JPEG", "RGB", {"restart_marker_rows": 1, "subsampling": "4:4:4"}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        *[("PNG", mode, {}) for mode in ["RGB", "RGBA", "L", "LA", "P", "1"]],
        ("PNG", "P", {"transparency": bytes(range(200))}),
        ("PNG", "L", {"transparency": 100}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (75, 41))]}),
        ("PPM", "RGB", {}),
    ],
)
def test_pictures_have_the_pixels_that_pillow_gives(media, kind, mode, options):
    pixels = noise(75, 41, 4)
    image = (
        Image.frombytes(mode, (75, 41), pixels.tobytes()) if mode == "CMYK" else Image.fromarray(pixels).convert(mode)
    )
    data = saved(image, kind, **options)
    np.testing.assert_array_equal(media.picture(data), as_transformers_sees(data))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_pictures_are_turned_as_exif_says(media, kind):
    for orientation in range(10):
        exif = Image.Exif()
        exif[0x0112] = orientation
        data = saved(noise(24, 13), kind, exif=exif)
        picture = media.picture(data)
        assert picture.shape[:2] == ((24, 13) if 5 <= orientation <= 8 else (13, 24))
        np.testing.assert_array_equal(picture, as_transformers_sees(data))


def test_a_pngs_exif_may_follow_its_pixels(media):
    exif = Image.Exif()
    exif[0x0112] = 6
    plain = saved(noise(24, 13), "PNG")
    data = plain[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:]) + plain[-12:]
    assert media.picture(data).shape == (24, 13, 3)
    np.testing.assert_array_equal(media.picture(data), as_transformers_sees(data))


def test_deep_and_interlaced_pngs(media):
    pixels = noise(19, 11)
    deep = (pixels.astype(np.uint16) * 257).astype(">u2")
    np.testing.assert_array_equal(media.picture(png(19, 11, 16, 2, deep)), pixels)
    # Pillow clips these at 255, which leaves a white picture.
    np.testing.assert_array_equal(media.picture(png(19, 11, 16, 0, deep[..., 0])), pixels[..., [0, 0, 0]])
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [row for top, left, down, across in passes for row in pixels[top::down, left::across]]
    np.testing.assert_array_equal(media.picture(png(19, 11, 8, 2, rows, interlaced=True)), pixels)


def test_harmless_flaws_pass_in_silence(media):
    jpeg = saved(noise(40, 30), "JPEG")
    for flawed in [jpeg.replace(b"\xff\xda", b"\1\2\3\xff\xda", 1), jpeg + b"a motion photo's video"]:
        np.testing.assert_array_equal(media.picture(flawed), media.picture(jpeg))
    flawed = png(4, 3, 8, 2, noise(4, 3), png_chunk(b"iCCP", b"x\0\0junk"), png_chunk(b"eXIf", b"junk"))
    np.testing.assert_array_equal(media.picture(flawed), noise(4, 3))


SOUNDS = [("WAV", subtype) for subtype in ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW"]]
SOUNDS += [
    ("WAVEX", "PCM_16"),
    ("RF64", "PCM_16"),
    ("FLAC", "PCM_24"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", None),
]


@pytest.mark.parametrize(("kind", "subtype"), SOUNDS)
def test_sounds_have_the_samples_that_soundfile_gives(media, kind, subtype):
    for rate, channels in [(8000, 1), (48000, 2)]:
        data = recorded(np.stack([tone(440 * (n + 1), rate) for n in range(channels)], 1), rate, kind, subtype)
        expected = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0].mean(1)
        samples, found_rate = media.sound(data)
        assert found_rate == rate
        np.testing.assert_allclose(samples, expected, atol=2e-3 if subtype == "OPUS" else 1e-5)


def test_sounds_with_tags_or_from_a_pipe(media):
    wav, flac, mp3, ogg = (recorded(tone(440, 16000), 16000, kind) for kind in ["WAV", "FLAC", "MP3", "OGG"])
    tag = b"ID3\3\0\0\0\0\1\0" + bytes(128)
    for plain, other in [
        (mp3, tag + mp3 + b"TAG" + bytes(125)),
        (flac, tag + flac + b"TAG" + bytes(125)),
        (ogg, ogg + b"TAG" + bytes(125)),
        (wav, wav[:4] + b"\xff" * 4 + wav[8:40] + b"\xff" * 4 + wav[44:]),
    ]:
        np.testing.assert_array_equal(media.sound(other)[0], media.sound(plain)[0])


def piped(flac):
    """Without its length, as a program writes it that cannot seek."""
    return flac[:22] + bytes(4) + flac[26:]


@pytest.mark.parametrize(
    ("samples", "rate"), [(1, 8000), (192, 16000), (4096 + 1152, 11025), (4096 + 300, 12000), (600_000, 37800)]
)
def test_a_flac_from_a_pipe_has_all_its_samples(media, samples, rate):
    flac = recorded(noise(samples, 1, 2).view(np.int16).ravel(), rate, "FLAC")
    np.testing.assert_array_equal(media.sound(piped(flac))[0], media.sound(flac)[0])


def test_a_flac_from_a_pipe_is_measured_before_it_is_decoded(media):
    def spoiled(seconds):
        flac = piped(recorded(noise(seconds * 1000, 1, 1).ravel() / 512, 1000, "FLAC"))
        return flac[:1000] + bytes(100) + flac[1100:]

    assert "is longer than the limit of 600 seconds" in media.error(spoiled(601))
    media.path.write_bytes(spoiled(20))
    assert media.program("header", media.path).stdout == "audio/flac\n"
    assert "is damaged" in media.error(spoiled(20), "decode")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "PPM", "WAV", "FLAC", "OGG", "MP3"])
def test_a_cut_file_is_named_as_such_before_it_is_decoded(media, kind):
    if kind in soundfile.available_formats():
        data = recorded(noise(32000, 1, 1).ravel() / 512, 16000, kind)
    else:
        data = saved(noise(90, 90), kind)
    for length in [len(data) // 3, len(data) * 9 // 10]:
        assert media.error(data[:length]) == "error: FILE is cut short: copy or download it again"
    for length in [3, 13, 30, 100]:
        assert media.error(data[:length]).startswith("error: FILE ")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "FLAC", "OGG"])
def test_a_file_with_a_hole_is_not_filled_in(media, kind):
    if kind in soundfile.available_formats():
        data = recorded(noise(160000, 1, 1).ravel() / 512, 16000, kind)
    else:
        data = saved(noise(90, 90), kind)
    holed = data[: len(data) // 2] + data[len(data) * 2 // 3 :]
    assert media.error(holed, "decode").startswith(("error: FILE is damaged: ", "error: FILE is cut short"))


def test_a_damaged_mp3_prints_nothing(media):
    data = recorded(tone(440, 44100, 2), 44100, "MP3")
    media.sound(data[:3000] + b"junk" * 50 + data[3000:])
    wav = bytearray(recorded(tone(440, 44100), 44100))
    wav[20] = 0x55
    assert "a WAV file with MP3 inside" in media.error(wav)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "is a HEIC picture, which dunnock does not read: convert it to JPEG"),
        (b"\0\0\0\x18ftypM4A \0\0\0\0", "is an M4A sound"),
        (b"%PDF-1.7\n", "is a PDF document"),
        (saved(noise(3, 3), "GIF"), "is a GIF picture"),
        (saved(noise(3, 3), "TIFF"), "is a TIFF"),
        (b"<!DOCTYPE html><html>", "is an HTML page"),
        ("words".encode("utf-16"), "is neither a picture"),
        (recorded(tone(440, 8000), 8000, "OGG") * 2, "holds several Ogg streams"),
        (png(20000, 20000, 8, 2, []), "has 20000 x 20000 pixels, and the limit is 120 million"),
        (png(2**31 - 1, 1, 8, 2, []), "or 65535 on a side"),
        (recorded(np.zeros(601_000), 1000, "FLAC"), "is longer than the limit of 600 seconds"),
        (recorded(np.zeros(10), 999), "has a sample rate of 999 Hz"),
        (recorded(np.zeros((10, 9)), 8000), "has 9 channels"),
        (recorded(np.zeros(0), 8000), "has no samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_name(media, data, message):
    assert message in media.error(data)


def test_limits_that_only_decoding_shows(media):
    assert "has the sample nan" in media.error(recorded(np.full(9, np.nan), 8000, "WAV", "FLOAT"), "decode")
    jpeg = saved(noise(16, 16), "JPEG", progressive=True)
    first_scan = jpeg[jpeg.index(b"\xff\xda") :].split(b"\xff\xc4")[0]
    assert "limit of 100 scans" in media.error(jpeg.replace(first_scan, first_scan * 101), "decode")
    assert "hears up to 30" in media.error(recorded(np.zeros(30_001), 1000), "mel", "plain")
    assert "too short" in media.error(recorded(np.zeros(160), 16000), "mel", "plain")


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos"])
def test_resizing_gives_the_bytes_of_torchvision(media, name):
    import torch
    from torchvision.transforms.v2 import functional

    draw = random.Random(name)
    for _ in range(25):
        width, height, new_width, new_height = (draw.choice([1, 2, 64, draw.randint(3, 400)]) for _ in range(4))
        pixels = noise(width, height)
        mode = functional.InterpolationMode(name)
        expected = functional.resize(torch.tensor(pixels).permute(2, 0, 1), [new_height, new_width], mode)
        resized = media.picture(saved(pixels, "PPM"), "resize", new_width, new_height, name)
        np.testing.assert_array_equal(resized, expected.permute(1, 2, 0))


def square_patches(views, side):
    count, _, height, width = views.shape
    return views.reshape(count, 3, height // side, side, width // side, side).transpose(0, 2, 4, 1, 3, 5)


@pytest.mark.parametrize(("width", "height"), [(640, 427), (33, 900), (1100, 150)])
@pytest.mark.parametrize("model", ["idefics3", "gemma3", "gemma4", "qwen"])
def test_patches_are_those_of_transformers(media, model, width, height):
    import transformers

    halves = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    image = Image.fromarray(noise(width, height))
    (rows, columns), patches = media("patches", saved(image, "PPM"), model)
    if model == "idefics3":
        sizes = {"size": {"longest_edge": 2048}, "max_image_size": {"longest_edge": 512}}
        views = transformers.Idefics3ImageProcessor(**sizes, **halves)([image], return_tensors="np").pixel_values[0]
        expected = square_patches(views, 16)
    elif model == "gemma3":
        processor = transformers.Gemma3ImageProcessor(size={"height": 896, "width": 896}, **halves)
        expected = square_patches(processor([image], return_tensors="np").pixel_values, 14)
    elif model == "gemma4":
        output = transformers.Gemma4ImageProcessor()([image], return_tensors="np")
        assert list(output.image_position_ids[0].max(0) + 1) == [columns, rows]
        expected = output.pixel_values[0, : rows * columns]
    else:
        size = {"shortest_edge": 65536, "longest_edge": 400_000}
        output = transformers.Qwen2VLImageProcessor(size=size, patch_size=16, **halves)([image], return_tensors="np")
        assert list(output.image_grid_thw[0]) == [1, rows, columns]
        expected = output.pixel_values.reshape(rows // 2, columns // 2, 2, 2, -1).transpose(0, 2, 1, 3, 4)
    assert np.array_equal(patches, expected.ravel())


@pytest.mark.parametrize(("rate", "new_rate"), [(44100, 16000), (48000, 16000), (8000, 16000), (22051, 16000)])
def test_resampling_keeps_what_the_new_rate_can_hold_and_nothing_else(media, rate, new_rate):
    def resampled(frequency):
        return media.sound(recorded(tone(frequency, rate, 1), rate, "WAV", "FLOAT"), "resample", new_rate)[0][200:-200]

    for frequency in [100, 0.45 * min(rate, new_rate)]:
        np.testing.assert_allclose(resampled(frequency), tone(frequency, new_rate, 1)[200:-200], atol=2e-5)
    if rate > new_rate:
        assert np.abs(resampled(0.505 * new_rate)).max() < 2e-5


@pytest.mark.parametrize("flavour", ["plain", "htk", "difference"])
def test_mel_features_are_those_of_transformers(media, flavour):
    from transformers import Gemma4AudioFeatureExtractor

    settings = {"preemphasis": 0.97, "preemphasis_htk_flavor": flavour == "htk", "input_scale_factor": 2}
    settings |= {"per_bin_mean": [-1] * 128, "per_bin_stddev": [3] * 128}
    extract = Gemma4AudioFeatureExtractor(**({} if flavour == "plain" else settings))
    for length in [161, 320, 321, 12345]:
        samples = (tone(700, 16000, 1)[:length] + noise(length, 1, 1).ravel() / 2000).astype(np.float32)
        shape, features = media("mel", recorded(samples, 16000, "WAV", "FLOAT"), flavour)
        output = extract([samples])
        np.testing.assert_allclose(
            features.reshape(shape), output.input_features[0][output.input_features_mask[0]], atol=1e-4
        )


def test_preprocessing_has_the_same_bits_everywhere(media):
    """Saved sessions rely on these bits. The tests above show that they are right."""
    samples = noise(9000, 1, 1).ravel().astype(np.int16) * 100
    mel = media("mel", recorded(samples, 44100), "plain")[1]
    patches = media("patches", saved(noise(300, 20), "PPM"), "idefics3")[1]
    assert hashlib.sha256(mel).hexdigest()[:16] == "8b5c6b71f8a5f53d"
    assert hashlib.sha256(patches).hexdigest()[:16] == "e77d515bfe1793c4"
