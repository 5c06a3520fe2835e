"""WordPiece, Unigram and pairs of texts against the `tokenizers` library, from folders and from GGUF."""

import base64
import json
import random
import struct
from pathlib import Path

import gguf
import pytest
from conftest import capped
from huggingface_hub import hf_hub_download, snapshot_download
from sentencepiece import sentencepiece_model_pb2
from test_tokenizer import CHARACTERS, FAMILIES, TEXTS, byte_level, control, generated_texts, saved
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

REAL = {
    "wordpiece": "sentence-transformers/all-MiniLM-L6-v2",
    "unigram": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
# Repeats can be cut in several ways whose scores tie.
REPEATS = [f"{lead}{unit * count}" for lead in ("", "a", "1") for unit in ".0-_!aw哈" for count in range(2, 40)]
OTHERS = [*REPEATS, "x" * 100, "x" * 101, "é" * 100, "[CLS] a[SEP]b [UNK] <mask> <unk><pad>", "ｶﾞ ｅ\u0301 ²\u0301\r\n"]


def real_folder(kind):
    return Path(snapshot_download(REAL[kind], allow_patterns=["tokenizer*.json", "special_tokens_map.json"]))


@pytest.fixture(scope="module", params=REAL)
def real(request):
    folder = real_folder(request.param)
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference.no_truncation()
    reference.no_padding()
    return folder, reference


@pytest.fixture(scope="module")
def charsmap():
    description = json.loads((real_folder("unigram") / "tokenizer.json").read_bytes())
    return base64.b64decode(description["normalizer"]["precompiled_charsmap"])


@pytest.fixture(scope="module")
def text_driver(driver):
    return driver("tests/text/text_driver")


@pytest.fixture(scope="module")
def ask(text_driver):
    return lambda model, requests, **options: json.loads(
        text_driver(model, stdin=json.dumps(requests), **options).stdout
    )


@pytest.fixture(scope="module")
def check(ask):
    def compare(model, reference, texts=(*TEXTS, *OTHERS)):
        pairs = [{"text": first, "second": second} for first, second in [("", ""), ("a b", ""), ("a", "the cat")]]
        requests = [request | {"wrap": True} for request in [*({"text": text} for text in texts), *pairs]]
        for request, answer in zip(requests, ask(model, requests), strict=True):
            expected = reference.encode(request["text"], request.get("second"))
            same = (answer["wrapped"], answer["types"]) == (expected.ids, expected.type_ids)
            assert same, f"the ids or types differ for {ascii(request)[:300]}"

    return compare


@pytest.fixture
def written(text_driver, tmp_path):
    def write(folder, reference):
        text_driver(folder, reference.get_vocab_size() + 7, tmp_path / "out.gguf")
        return tmp_path / "out.gguf"

    return write


def test_real_models_on_wikitext(check, real, shared_data):
    check(*real, [(shared_data / "text" / "wiki.test.raw").read_text(encoding="utf-8")])


def test_real_models_on_generated_text(check, real):
    check(*real, [*generated_texts(3000), *OTHERS])


def test_real_models_written_as_gguf(check, written, real):
    check(written(*real), real[1])


def test_words_of_a_megabyte_take_linear_time(ask, real):
    folder, reference = real
    units = ["a", "a ", "日本語", "\u0301\u0323", "🇫", "." * 99 + " "]
    answers = ask(folder, [{"text": unit * (1_000_000 // len(unit.encode()))} for unit in units], caps=capped(40, 900))
    assert answers[1]["tokens"] == reference.encode("a", add_special_tokens=False).ids * 500_000


@pytest.mark.parametrize("name", ["bert", "cased", "charsmap"])
def test_every_character_is_normalized_alike(ask, charsmap, name, tmp_path):
    normalizer = {
        "bert": normalizers.BertNormalizer(),
        "cased": normalizers.BertNormalizer(strip_accents=False, lowercase=False),
        "charsmap": normalizers.Precompiled(charsmap),
    }[name]
    # After a character that the table replaces, the end of the cluster shows.
    texts = [
        "|".join(f"{character}|²{character}|{character}\u0301" for character in CHARACTERS[start : start + 500])
        for start in range(0, len(CHARACTERS), 500)
    ]
    reference = byte_level(pre_tokenizers.Split("|", "isolated"), normalizer=normalizer)
    for text, answer in zip(texts, ask(saved(reference, tmp_path), [{"text": text} for text in texts]), strict=True):
        assert set(answer["text"].split("|")) ^ set(normalizer.normalize_str(text).split("|")) == set()


def test_every_character_is_split_alike(check, tmp_path):
    reference = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1}, unk_token="[UNK]"))
    reference.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    texts = [" ".join(f"a{c}a" for c in CHARACTERS[start : start + 40]) for start in range(0, len(CHARACTERS), 40)]
    check(saved(reference, tmp_path), reference, texts)


def wordpiece(max_characters=100, **options):
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**options)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    specials = ["[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(
        vocab_size=900, limit_alphabet=200, special_tokens=specials, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    # GGUF's spelling of the last two is the same.
    pieces = dict.fromkeys([*sorted(tokenizer.get_vocab(), key=tokenizer.token_to_id), "##▁", "##▁▁", "▁"])
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    tokenizer.model = models.WordPiece(vocabulary, unk_token="[UNK]", max_input_chars_per_word=max_characters)
    tokenizer.add_tokens([AddedToken("[MASK]", lstrip=True, normalized=False), AddedToken("Zebra", normalized=True)])
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


def unigram(normalizer, pre_tokenizer, byte_fallback=False):
    generator = random.Random(2)
    words = "▁".join(TEXTS).replace(" ", "▁").replace("<", "")
    starts = (generator.randrange(len(words)) for _ in range(3000))
    pieces = dict.fromkeys(words[start : start + generator.randint(1, 5)] for start in starts)
    bytes_ = [f"<0x{byte:02X}>" for byte in range(256) if byte_fallback and byte != 0x41]
    scored = [(piece, generator.uniform(-12, -2)) for piece in [*pieces, *bytes_]]
    tokenizer = Tokenizer(models.Unigram([("<s>", 0), ("</s>", 0), ("<unk>", 0), *scored], 2, byte_fallback))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.add_tokens([control("<s>"), control("</s>"), control("<unk>"), control("<mask>", lstrip=True)])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0))
    return Tokenizer.from_str(tokenizer.to_str())


def collapsing(charsmap, *steps):
    return normalizers.Sequence([normalizers.Precompiled(charsmap), *steps, normalizers.Replace(Regex(" {2,}"), " ")])


def ending(tokenizer, end):
    template = {
        "single": f"$A {end}",
        "pair": f"$A $B:1 {end}:1",
        "special_tokens": [(end, tokenizer.token_to_id(end))],
    }
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), processors.TemplateProcessing(**template)])
    return tokenizer


SHAPES = {
    "uncased": lambda _: wordpiece(),
    "cased": lambda _: wordpiece(lowercase=False),
    "accents": lambda _: wordpiece(6, strip_accents=False, handle_chinese_chars=False, clean_text=False),
    "e5": lambda charsmap: unigram(collapsing(charsmap), pre_tokenizers.Metaspace()),
    "bge-reranker": lambda charsmap: unigram(
        collapsing(charsmap, normalizers.Strip(False)), pre_tokenizers.Metaspace()
    ),
    "byte-fallback": lambda _: unigram(None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False), True),
    "qwen3-embedding": lambda _: ending(FAMILIES["qwen"](), "<|endoftext|>"),
    "no-post-processor": lambda _: FAMILIES["llama2"](),
}


@pytest.mark.parametrize("name", SHAPES)
def test_ids_equal_tokenizers_from_a_folder_and_its_gguf(check, written, charsmap, name, tmp_path):
    reference = SHAPES[name](charsmap)
    check(saved(reference, tmp_path), reference)
    check(written(tmp_path, reference), reference)


def converted(path, model, pieces, types, fill):
    """A vocabulary with only the keys that llama.cpp's converter writes."""
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_tokenizer_model(model)
    writer.add_token_list(pieces)
    writer.add_token_types(types)
    fill(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("real", ["wordpiece"], indirect=True)
def test_llama_cpps_wordpiece(check, written, real, tmp_path):
    folder, reference = real
    pieces = sorted(reference.get_vocab(), key=reference.token_to_id)
    added = reference.get_added_tokens_decoder()
    types = [gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in range(len(pieces))]
    marked = [p if p[0] + p[-1] == "[]" else p[2:] if p.startswith("##") else "▁" + p for p in pieces]
    check(converted(tmp_path / "theirs.gguf", "bert", marked, types, gguf.SpecialVocab(folder).add_to_gguf), reference)
    ours = gguf.GGUFReader(written(folder, reference)).fields
    assert ours["tokenizer.ggml.tokens"].contents()[999 : len(pieces)] == marked[999:]
    assert [ours[f"tokenizer.ggml.{key}_token_id"].contents() for key in ("bos", "seperator")] == [101, 102]


@pytest.mark.parametrize("real", ["unigram"], indirect=True)
def test_llama_cpps_unigram(check, real, tmp_path):
    folder, reference = real
    model = sentencepiece_model_pb2.ModelProto()
    model.ParseFromString(Path(hf_hub_download(REAL["unigram"], "sentencepiece.bpe.model")).read_bytes())
    pieces = model.pieces[3:]

    def fill(writer):
        writer.add_token_scores([0.0] * 4 + [piece.score for piece in pieces])
        writer.add_add_space_prefix(model.normalizer_spec.add_dummy_prefix)
        writer.add_remove_extra_whitespaces(model.normalizer_spec.remove_extra_whitespaces)
        writer.add_precompiled_charsmap(model.normalizer_spec.precompiled_charsmap)
        gguf.SpecialVocab(folder).add_to_gguf(writer)

    names = ["<s>", "<pad>", "</s>", "<unk>", *(piece.piece for piece in pieces)]
    path = converted(tmp_path / "theirs.gguf", "t5", names, [3, 3, 3, 2, *(piece.type for piece in pieces)], fill)
    check(path, reference, [*TEXTS, *REPEATS])


def test_text_cannot_forge_a_control_token(ask, real):
    folder, reference = real
    unknown = {reference.token_to_id("[UNK]"), reference.token_to_id("<unk>")}
    [answer] = ask(folder, [{"text": "[SEP] </s> ＜/s＞ <s>", "control_tokens": False}])
    assert answer["tokens"]
    assert set(answer["tokens"]) & set(reference.get_added_tokens_decoder()) <= unknown


def test_tokens_spell_the_normalized_text(ask, real):
    [answer] = ask(real[0], [{"text": "an  unbelievably\tsnowy tokenization"}])
    assert answer["text"] == "an unbelievably snowy tokenization"


DAMAGE = {
    "empty": lambda _: b"",
    "cut in the trie": lambda stored: stored[:5000],
    "cut in the texts": lambda stored: stored[:-1],
    "size past the end": lambda stored: struct.pack("<I", 1 << 30) + stored[4:],
    "root points outside": lambda stored: stored[:4] + struct.pack("<I", 0x7FFFFC00) + stored[8:],
    "value points outside": lambda stored: stored[:8] + struct.pack("<I", 0xFFFFFFFF) + stored[12:],
    "not UTF-8": lambda stored: stored[:-2] + b"\xff\0",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_charsmap_is_named(text_driver, charsmap, damage, tmp_path):
    stored = DAMAGE[damage](charsmap)
    normalizer = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(stored).decode()}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": [["a", 0]]}, "normalizer": normalizer}))
    assert "precompiled_charsmap: the table of replacements is damaged" in text_driver.error(tmp_path, stdin="[]")
    path = converted(
        tmp_path / "a.gguf", "t5", ["a"], [1], lambda writer: writer.add_precompiled_charsmap(stored or b"1")
    )
    assert "precompiled_charsmap: the table of replacements is damaged" in text_driver.error(path, stdin="[]")


@pytest.mark.parametrize(
    "model",
    [
        {"vocab": [["a", -1], ["a" * 8000 + "b", -1]]},
        {"vocab": {"[UNK]": 0, "a": 1, "##a": 2, "b" * 8000: 3}, "max_input_chars_per_word": 10**9},
    ],
    ids=["unigram", "wordpiece"],
)
def test_a_search_for_very_long_tokens_is_refused(text_driver, model, tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model}))
    requests = json.dumps([{"text": "a" * 30_000}])
    assert "steps on this text" in text_driver.error(tmp_path, stdin=requests, caps=capped(10, 300))
