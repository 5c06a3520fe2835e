"""GGUF and safetensors, against the gguf and safetensors packages."""

import gguf
import numpy as np
import pytest
import safetensors.numpy
from gguf import GGMLQuantizationType as Type

SUPPORTED = """F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K TQ1_0 TQ2_0 MXFP4
    IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS""".split()  # noqa: SIM905
ONES = np.ones((2, 32), np.float32)


@pytest.fixture
def convert(driver, tmp_path):
    """Copies a model into one GGUF, with its tensors in another type if one is given, and opens that."""

    def run(source, *to):
        driver("tests/formats/formats_driver")(source, tmp_path / "out.gguf", *to)
        return gguf.GGUFReader(tmp_path / "out.gguf")

    return run


def save(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def save_tensor(path, data, kind):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("w", data, raw_dtype=kind)
    save(writer)
    return path


@pytest.mark.parametrize("name", SUPPORTED)
def test_every_type_decodes_as_the_gguf_package_does(convert, tmp_path, name):
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[Type[name]]
    stored = np.random.default_rng(1).integers(0, 256, (300, 768 // block_values * block_bytes), np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        expected = gguf.dequantize(stored, Type[name])

    decoded = convert(save_tensor(tmp_path / "in.gguf", stored, Type[name]), "F32").tensors[0].data

    numbers = ~np.isnan(expected)
    assert np.array_equal(np.isnan(decoded), ~numbers)
    assert np.array_equal(decoded.view(np.uint32)[numbers], expected.view(np.uint32)[numbers])


@pytest.mark.parametrize("name", ["F16", "Q8_0", "Q4_0"])
def test_quantizing_gives_the_bytes_of_the_gguf_package(convert, tmp_path, name):
    random = np.random.default_rng(2)
    usual = random.normal(size=(4000, 256)) * 10.0 ** random.uniform(-9, 3, (4000, 1))
    halves = random.integers(-254, 255, (100, 256)) / 2
    halves[:, ::32] = 127
    below_halves = np.nextafter(halves.astype(np.float32), 0)
    below_halves[:, ::32] = 127
    equal_extremes = random.integers(-8, 9, (100, 256))
    values = np.vstack([usual, halves, below_halves, equal_extremes, np.zeros((1, 256))]).astype(np.float32)
    safetensors.numpy.save_file({"w": values}, tmp_path / "model.safetensors")

    tensor = convert(tmp_path, name).tensors[0]

    assert tensor.tensor_type == Type[name]
    assert tensor.data.tobytes() == gguf.quantize(values, Type[name]).tobytes()


def test_every_other_type_is_refused_by_its_name(driver, tmp_path):
    for kind in Type:
        if kind.name not in SUPPORTED:
            stored = np.zeros((2, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
            source = save_tensor(tmp_path / "in.gguf", stored, kind)
            message = driver("tests/formats/formats_driver").error(source, tmp_path / "out.gguf")
            assert f"tensor w has the unsupported type {kind.name} " in message


W = '"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}'


@pytest.mark.parametrize(
    ("header", "size"),
    [
        ("{" + W + "}   ", 4),
        ("\n {" + W + "}", 4),
        ("{" + W + "}\0", 4),
        ("{" + W + "}", 8),
        ("{" + W.replace("0,4", "4,8") + "}", 8),
        ("{" + W + "," + W.replace("0,4", "4,8") + "}", 8),
        ("{" + W.replace("[1]", "[]") + "}", 4),
        ("{" + W.replace("{", '{"note":1,') + "}", 4),
        ('{"__metadata__":null,' + W + "}", 4),
    ],
)
def test_a_header_is_valid_if_the_safetensors_package_says_so(driver, tmp_path, header, size):
    content = len(header).to_bytes(8, "little") + header.encode() + bytes(size)
    (tmp_path / "model.safetensors").write_bytes(content)
    try:
        safetensors.deserialize(content)
        status = 0
    except safetensors.SafetensorError:
        status = 1
    driver("tests/formats/formats_driver")(tmp_path, tmp_path / "out.gguf", status=status)


def test_metadata_of_every_type_survives_a_copy(convert, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "llama")
    writer.add_custom_alignment(256)
    for bits in (8, 16, 32, 64):
        getattr(writer, f"add_uint{bits}")(f"u{bits}", 2**bits - 1)
        getattr(writer, f"add_int{bits}")(f"i{bits}", -(2 ** (bits - 1)))
    writer.add_float32("f32", 0.25)
    writer.add_float64("f64", 0.1)
    writer.add_bool("bool", True)
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_array("words", ["語", "b"])
    writer.add_tensor("a", ONES[:1, :5])
    writer.add_tensor("b", 2 * ONES)
    save(writer)

    def metadata(reader):
        return {
            key: b"".join(part.tobytes() for part in field.parts)
            for key, field in reader.fields.items()
            if key not in ("GGUF.kv_count", "general.alignment")
        }

    copy = convert(tmp_path / "in.gguf")
    assert metadata(copy) == metadata(gguf.GGUFReader(tmp_path / "in.gguf"))
    assert np.array_equal(copy.tensors[1].data, 2 * ONES)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_split_files_open_as_one(convert, tmp_path, small_first_shard):
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "llama", split_max_tensors=2, small_first_shard=small_first_shard)
    for i in range(5):
        writer.add_tensor(f"t{i}", i * ONES)
    save(writer)

    merged = convert(max(tmp_path.glob("in-*-of-*.gguf")))

    assert [(tensor.name, tensor.data[1, 31]) for tensor in merged.tensors] == [(f"t{i}", i) for i in range(5)]
    assert merged.fields["general.architecture"].contents() == "llama"
    assert "split.count" not in merged.fields
