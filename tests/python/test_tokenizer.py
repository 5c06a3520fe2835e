"""Token ids against the `tokenizers` library, on real models and on small tokenizers in the shape of each family."""

import json
import random
from pathlib import Path

import gguf
import pytest
from conftest import capped
from huggingface_hub import hf_hub_download
from tiny_models import rewrite_gguf, write_json
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = QWEN2.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}|{SYMBOLS}|{SPACES}"
GPT4O = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?|\p{{N}}{{1,3}}|{SYMBOLS}|{SPACES}"
)

WORDS = (
    "the of and is a to The THE it's IT'S we'Re 'ſ don't x1y22 1234567 3.14 ٣٤٥ ²½Ⅷ camelCase a/b _ - ... ?! $ <s </ "
    "naïve nai\u0308ve Ångström \u212b İstanbul ΟΔΟΣ ǅ ﬁ ㈱ Привет שלום مرحبا नमस्ते สวัสดี 日本語 かな、カナ。 한국어 "
    "\u1112\u1161\u11ab 가\u11a7 q\u0307\u0323 \u0301\u0301 \u0338 😀 👩\u200d👩\u200d👧 🇫🇷 ❤️ 𝔘 ▁ ▁▁ Ġ <0x41> "
    "<s> </s> <|end|> <|endoftext|> <|im_start|> <think> [MASK] <b> cat Zebra"
)
BLANKS = [*"    \n\t\u00a0\u3000\u2028\x85\u180e", "  ", "     ", "\n\n", "\r\n", " \n "]
FRAGMENTS = [*WORDS.split(), *BLANKS, *"\x00\x04\x1c\x7f\u00ad\ufeff\ufffd\U0002ebf0\U0010ffff"]


def generated_texts(count=400):
    generator = random.Random(1)

    def fragment():
        if generator.random() < 0.9:
            return generator.choice(FRAGMENTS)
        return chr(generator.choice([generator.randrange(0xD800), generator.randrange(0xE000, 0x20000)]))

    return ["", *FRAGMENTS, *("".join(fragment() for _ in range(generator.randrange(30))) for _ in range(count))]


TEXTS = generated_texts()
# All but private use, and the planes that are empty.
CHARACTERS = [chr(code) for code in (*range(0xD800), *range(0xF900, 0x32400), *range(0xE0000, 0xE0200))]


def control(content, **options):
    return AddedToken(content, **{"special": True, "normalized": False} | options)


def trained(pre_tokenizer, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(TEXTS, trainers.BpeTrainer(vocab_size=900, show_progress=False, **options))
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def byte_level(*steps, normalizer=None, added=(), use_regex=False, prefix=False, ignore_merges=False):
    """It is trained without splitting, so that a wrong split shows in the ids."""
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    vocabulary, merges = trained(pre_tokenizers.ByteLevel(False, use_regex=False), initial_alphabet=alphabet)
    vocabulary.setdefault("ĠTHE", len(vocabulary))  # Only ignore_merges can reach it.
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=ignore_merges))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, pre_tokenizers.ByteLevel(prefix, use_regex=use_regex)])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([control("<|endoftext|>"), AddedToken("<think>", normalized=False), *added])
    return tokenizer


def sentencepiece(normalizer=None, pre_tokenizer=None, added=(), byte_fallback=True, fuse_unk=True, strip=True):
    """As in a converted SentencePiece model, every way to cut a token in two is a merge."""
    learned, _ = trained(pre_tokenizers.Metaspace(), limit_alphabet=120)
    bytes_ = [f"<0x{byte:02X}>" for byte in range(256)]
    words = [piece for piece in sorted(learned, key=learned.get) if not {"<", "["} & set(piece[:-1])]
    pieces = list(dict.fromkeys(["<unk>", "<s>", "</s>", *bytes_, *words, "▁▁", "▁▁▁▁", "e▁", "e▁a"]))
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    cuts = [(piece[:seam], piece[seam:]) for piece in pieces[259:] for seam in range(1, len(piece))]
    merges = [(left, right) for left, right in cuts if left in vocabulary and right in vocabulary]
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=byte_fallback)
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", int(strip), 0)])
    tokenizer.add_tokens([control("<unk>"), control("<s>"), control("</s>"), *added])
    return tokenizer


def split(pattern, behavior="isolated", invert=False):
    return pre_tokenizers.Split(Regex(pattern), behavior, invert)


def prepending():
    return normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])


def metaspace(scheme, split=False):
    return sentencepiece(pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split))


FAMILIES = {
    "llama2": lambda: sentencepiece(prepending()),
    "llama3": lambda: byte_level(split(LLAMA3), ignore_merges=True),
    "mistral": lambda: metaspace("first"),
    "mistral-nemo": lambda: byte_level(split(TEKKEN), ignore_merges=True),
    "qwen": lambda: byte_level(split(QWEN2), normalizer=normalizers.NFC()),
    "gemma3": lambda: sentencepiece(
        normalizers.Replace(" ", "▁"),
        pre_tokenizers.Split(" ", "merged_with_previous"),
        added=[AddedToken(content, normalized=False) for content in ("\n", "\n\n", "▁▁", "<b>")],
        strip=False,
    ),
    "gemma4": lambda: sentencepiece(
        normalizers.Replace(" ", "▁"),
        pre_tokenizers.Split(" ", "merged_with_previous"),
        added=[control("<turn|>"), control("<|tool_response>"), control('<|"|>')],
        strip=False,
    ),
    "qwen3.5": lambda: byte_level(split(QWEN35), normalizer=normalizers.NFC()),
    "phi3": lambda: sentencepiece(prepending(), added=[control("<|end|>", rstrip=True), control("<|endoftext|>")]),
    "phi4": lambda: byte_level(split(LLAMA3, "removed", True), added=[control("<|end|>", lstrip=True, rstrip=True)]),
    "phi4-mini": lambda: byte_level(split(GPT4O, "removed", True), added=[control("<|end|>", rstrip=True)]),
    "granite": lambda: byte_level(pre_tokenizers.Digits(True), use_regex=True),
    "prepend-never": lambda: metaspace("never"),
    "prepend-always": lambda: metaspace("always"),
}

FLAGGED = [
    AddedToken("[MASK]", lstrip=True, normalized=False),
    AddedToken("<|end|>", rstrip=True, normalized=True),
    AddedToken("cat", single_word=True, normalized=False),
    AddedToken("Zebra", normalized=True),
    AddedToken("\n\n", normalized=False),
]
PARTS = {
    "metaspace-split-first": lambda: metaspace("first", split=True),
    "metaspace-split-always": lambda: metaspace("always", split=True),
    "unknown": lambda: sentencepiece(prepending(), byte_fallback=False, fuse_unk=False),
    "unknown-fused": lambda: sentencepiece(prepending(), byte_fallback=False),
    "flags": lambda: byte_level(use_regex=True, added=FLAGGED),
    "flags-lowercase": lambda: byte_level(normalizer=normalizers.Lowercase(), added=FLAGGED),
    "flags-prepend": lambda: sentencepiece(prepending(), added=FLAGGED),
    "prefix-space": lambda: byte_level(pre_tokenizers.Digits(False), use_regex=True, prefix=True),
    "strip": lambda: byte_level(normalizer=normalizers.Strip()),
    "replace-regex": lambda: byte_level(normalizer=normalizers.Replace(Regex(r" {2,}|^a|\v"), "_")),
    "punctuation": lambda: byte_level(pre_tokenizers.Punctuation("contiguous")),
    "whitespace": lambda: byte_level(pre_tokenizers.Whitespace()),
    "nested-class": lambda: byte_level(split(r" ?[^(\s|[.,!?…。，、।۔،])]+")),
    "scripts": lambda: byte_level(split(r"\p{Han}+|[\u3040-\u309F]")),
    "empty-matches": lambda: byte_level(split(r"\d*")),
    **{
        f"{behavior}-{invert}": lambda behavior=behavior, invert=invert: byte_level(split(r"\s|e", behavior, invert))
        for behavior in ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous")
        for invert in (False, True)
    },
}


@pytest.fixture(scope="module")
def text_driver(driver):
    return driver("tests/text/text_driver")


@pytest.fixture(scope="module")
def encode(text_driver):
    def answers(model, texts, field="tokens", **options):
        requests = json.dumps([{"text": text, **options} for text in texts])
        return [answer[field] for answer in json.loads(text_driver(model, stdin=requests).stdout)]

    return answers


@pytest.fixture(scope="module")
def check(encode):
    def compare(model, reference, texts=TEXTS, **options):
        for text, ids in zip(texts, encode(model, texts, **options), strict=True):
            same = ids == reference.encode(text, add_special_tokens=False).ids
            assert same, f"the ids differ for {text[:300]!a}"

    return compare


@pytest.fixture(scope="module", params=["smollm", "gpt2"])
def real(request):
    """A real model's folder, and its tokenizer as `tokenizers` reads it."""
    path = hf_hub_download(request.getfixturevalue(request.param), "tokenizer.json")
    return Path(path).parent, Tokenizer.from_file(path)


def saved(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def test_real_models_on_wikitext(check, real, shared_data):
    check(*real, [(shared_data / "text" / "wiki.test.raw").read_text(encoding="utf-8")])


def test_real_models_on_generated_text(check, real):
    check(*real, generated_texts(3000))


def test_real_models_on_long_words(check, real):
    check(*real, ["a" * 100_000, " " * 100_000 + "x", "ab" * 50_000, "語" * 30_000, "\n " * 50_000])


@pytest.mark.parametrize("name", FAMILIES | PARTS)
def test_ids_equal_tokenizers(check, name, tmp_path):
    reference = (FAMILIES | PARTS)[name]()
    check(saved(reference, tmp_path), reference)


@pytest.mark.parametrize("name", FAMILIES)
def test_control_tokens_as_text(check, name, tmp_path):
    reference = FAMILIES[name]()
    folder = saved(reference, tmp_path)
    reference.encode_special_tokens = True
    # Training made tokens of parts of these too, and `tokenizers` would merge its way to the control token itself.
    texts = [text for text in TEXTS if "<|endoftext|>" not in text and "<|end|>" not in text]
    check(folder, reference, texts, control_tokens=False)


@pytest.mark.parametrize("name", ["llama2", "llama3", "mistral", "gemma3", "prepend-always"])
def test_a_continuation_spells_what_was_given(encode, name, tmp_path):
    texts = [text for text in TEXTS if "▁" not in text]
    assert encode(saved(FAMILIES[name](), tmp_path), texts, "text", at_start=False) == texts


@pytest.mark.parametrize("name", ["llama2", "llama3", "mistral", "gemma3"])
def test_detokenizing_equals_tokenizers(encode, name, tmp_path):
    reference = FAMILIES[name]()
    texts = [text for text in TEXTS if not text.startswith(("<s>", "</s>"))]
    expected = [reference.decode(reference.encode(text).ids, skip_special_tokens=False) for text in texts]
    assert encode(saved(reference, tmp_path), texts, "text") == expected


@pytest.mark.parametrize(
    ("scheme", "pieces"),
    [("never", ["a", "</s>", "a"]), ("first", ["▁a", "</s>", "a"]), ("always", ["▁a", "</s>", "▁a"])],
)
def test_space_after_an_added_token(encode, scheme, pieces, tmp_path):
    reference = metaspace(scheme)
    assert reference.encode("a</s>a").tokens == pieces
    assert encode(saved(reference, tmp_path), ["a</s>a"]) == [reference.encode("a</s>a").ids]


def test_every_character_has_the_same_categories_and_script(encode, tmp_path):
    text = "".join(CHARACTERS)
    categories = r"\s\p{Lu}\p{N}", r"\p{Ll}\p{M}", r"\p{Lm}\p{Lt}\p{S}\p{Nd}", r"\p{L}\p{P}\p{Mn}"
    for members in (*categories, r"\p{Han}\p{Hiragana}", r"\p{Katakana}\p{Latin}\p{Hangul}"):
        reference = byte_level(normalizer=normalizers.Replace(Regex(f"[^{members}]+"), ""))
        [ours] = encode(saved(reference, tmp_path), [text], "text")
        assert set(ours) ^ set(reference.normalizer.normalize_str(text)) == set()


@pytest.mark.parametrize("form", [normalizers.NFC, normalizers.NFD, normalizers.NFKC, normalizers.NFKD])
def test_every_character_has_the_same_normal_form(encode, form, tmp_path):
    assigned = [character for character in CHARACTERS if not "\U00020000" <= character < "\U0002f800"]
    text = "\n".join(f"a\u0345{character}\u0334{character}" for character in assigned)
    [ours] = encode(saved(byte_level(split(r"\n"), normalizer=form()), tmp_path), [text], "text")
    assert set(ours.split("\n")) ^ set(form().normalize_str(text).split("\n")) == set()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_written_gguf_gives_the_same_ids(text_driver, check, name, tmp_path):
    reference = FAMILIES[name]()
    text_driver(saved(reference, tmp_path), reference.get_vocab_size() + 7, tmp_path / "out.gguf")
    check(tmp_path / "out.gguf", reference)


def test_a_real_model_written_as_gguf_gives_the_same_ids(text_driver, check, real, tmp_path):
    folder, reference = real
    text_driver(folder, reference.get_vocab_size(), tmp_path / "out.gguf")
    check(tmp_path / "out.gguf", reference)


@pytest.mark.parametrize(
    ("name", "model", "pre"),
    [
        ("llama2", "llama", "default"),
        ("llama3", "gpt2", "llama-bpe"),
        ("mistral-nemo", "gpt2", "tekken"),
        ("qwen", "gpt2", "qwen2"),
        ("qwen3.5", "gpt2", "qwen35"),
        ("phi4", "gpt2", "dbrx"),
        ("phi4-mini", "gpt2", "gpt-4o"),
        ("granite", "gpt2", "smollm"),
    ],
)
def test_a_written_gguf_has_llama_cpps_names(text_driver, name, model, pre, tmp_path):
    reference = FAMILIES[name]()
    size = reference.get_vocab_size()
    text_driver(saved(reference, tmp_path), size + 2, tmp_path / "out.gguf")
    fields = {key: field.contents() for key, field in gguf.GGUFReader(tmp_path / "out.gguf").fields.items()}
    assert (fields["tokenizer.ggml.model"], fields["tokenizer.ggml.pre"]) == (model, pre)
    assert fields["tokenizer.ggml.tokens"][:size] == [reference.id_to_token(token) for token in range(size)]
    assert fields["tokenizer.ggml.token_type"][size:] == [gguf.TokenType.UNUSED] * 2


def test_a_gemma4_gguf_goes_by_its_merges_and_ends_at_a_turn(encode, tmp_path):
    pieces = ["<unk>", "<eos>", "<bos>", "<turn|>", "<|tool_response>", "<|turn>", "<0x21>", "▁", *"abc", "ab", "bc"]
    kind = gguf.TokenType
    writer = gguf.GGUFWriter(tmp_path / "out.gguf", "gemma4")
    writer.add_tokenizer_model("gemma4")
    writer.add_token_list(pieces)
    writer.add_token_types([kind.CONTROL] * 4 + [kind.USER_DEFINED, kind.CONTROL, kind.BYTE] + [kind.NORMAL] * 6)
    writer.add_token_scores([-1000.0] * len(pieces))
    writer.add_token_merges(["b c", "a b"])
    writer.add_eos_token_id(1)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert encode(tmp_path / "out.gguf", ["abc ab!"]) == [[8, 12, 7, 11, 6]]
    assert encode(tmp_path / "out.gguf", ["".join(pieces[:6])], "ends") == [[1, 3, 4]]


def byte_level_gguf(path, architecture, pieces, **keys):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(pieces)
    writer.add_token_types([gguf.TokenType.CONTROL if "<|" in piece else gguf.TokenType.NORMAL for piece in pieces])
    writer.add_token_merges(["1 1", "11 11"])
    for key, value in keys.items():
        writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_a_harmony_reply_goes_on_past_the_end_of_a_message(encode, tmp_path):
    pieces = ["<|end|>", "<|return|>", "<|call|>", "<|listed|>", "<|other|>"]
    model = byte_level_gguf(tmp_path / "out.gguf", "gpt-oss", pieces, pre="gpt-4o", eos_token_ids=[3])
    assert encode(model, ["".join(pieces)], "ends") == [[1, 2, 3]]


@pytest.mark.parametrize(("architecture", "tokens"), [("llama", [1, 0]), ("gptoss", [1, 0]), ("mistral3", [0, 0, 0])])
def test_ollamas_files_split_numbers_as_their_models_do(dunnock, tmp_path, architecture, tokens):
    pieces = ["1", "11", "1111", *(f"x{i}" for i in range(128006)), "<|eot_id|>"]
    model = byte_level_gguf(tmp_path / "out.gguf", architecture, pieces, pre="default")
    assert dunnock.json("tokenize", model, "1111")["tokens"] == [*tokens, 0]


@pytest.mark.parametrize(("name", "added"), [("gemma4", True), ("phi3", False)])
def test_gemma4_gets_its_start_token_from_every_file(text_driver, encode, name, added, tmp_path):
    reference = FAMILIES[name]()
    write_json(tmp_path / "tokenizer_config.json", {"bos_token": "<s>"})
    text_driver(saved(reference, tmp_path), reference.get_vocab_size(), tmp_path / "out.gguf")
    for model in (tmp_path, rewrite_gguf(tmp_path / "out.gguf", {"tokenizer.ggml.add_bos_token": False})):
        assert encode(model, ["a"], "adds_start") == [added]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("gemma4", {"tokenizer.ggml.model": "llama", "tokenizer.ggml.pre": "gemma4", "tokenizer.ggml.scores": None}),
        ("qwen", {"general.architecture": "qwen2", "tokenizer.ggml.normalizer.nfc": None}),
    ],
)
def test_a_gguf_that_says_too_little_has_the_published_tokenizer(text_driver, check, name, keys, tmp_path):
    reference = FAMILIES[name]()
    text_driver(saved(reference, tmp_path), reference.get_vocab_size(), tmp_path / "out.gguf")
    check(rewrite_gguf(tmp_path / "out.gguf", keys), reference)


def test_a_written_gguf_keeps_an_option_that_its_name_does_not_imply(text_driver, check, tmp_path):
    description = json.loads(byte_level(split(QWEN2), ignore_merges=True).to_str())
    description["model"]["merges"] = description["model"]["merges"][:10]
    reference = Tokenizer.from_str(json.dumps(description))
    text_driver(saved(reference, tmp_path), reference.get_vocab_size(), tmp_path / "out.gguf")
    check(tmp_path / "out.gguf", reference)


def test_gemma4_is_written_under_its_own_name(text_driver, tmp_path):
    reference = FAMILIES["gemma4"]()
    text_driver(saved(reference, tmp_path), reference.get_vocab_size(), tmp_path / "out.gguf")
    fields = gguf.GGUFReader(tmp_path / "out.gguf").fields
    assert fields["tokenizer.ggml.model"].contents() == "gemma4"
    merges = json.loads(reference.to_str())["model"]["merges"]
    assert fields["tokenizer.ggml.merges"].contents() == [" ".join(merge) for merge in merges]


@pytest.mark.parametrize("name", ["prefix-space", "strip", "scripts", "metaspace-split-always"])
def test_a_tokenizer_that_gguf_cannot_describe_is_refused(text_driver, name, tmp_path):
    folder = saved(PARTS[name](), tmp_path)
    assert "GGUF cannot describe" in text_driver.error(folder, 2000, tmp_path / "out.gguf")


@pytest.mark.parametrize("name", ["gpt-2", "llama-spm", "phi-3"])
def test_the_vocabularies_of_llama_cpps_tests(encode, shared_data, name):
    path = shared_data / "vocabularies" / f"ggml-vocab-{name}.gguf"
    *texts, _ = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    expected = [[int(token) for token in line.split()] for line in Path(f"{path}.out").read_text().splitlines()]
    assert len(texts) > 40
    assert encode(path, texts) == expected


@pytest.mark.parametrize(
    ("part", "value", "cause"),
    [
        ("model", {"type": "WordLevel", "vocab": {}}, "WordLevel"),
        ("model", {"type": "WordPiece", "vocab": {"a": 0}}, "lacks its unk_token '[UNK]'"),
        ("model", {"type": "WordPiece", "vocab": {}, "continuing_subword_prefix": "@@"}, "continuing_subword_prefix"),
        ("model", {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}, "no such token"),
        ("model", {"type": "Unigram", "vocab": [["a", float("nan")]]}, "finite"),
        ("normalizer", {"type": "Nmt"}, "Nmt"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "UnicodeScripts"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": "(a"}, "behavior": "Isolated"}, "(a"),
        ("post_processor", {"type": "Unheard"}, "Unheard"),
        ("post_processor", {"type": "BertProcessing", "cls": ["a", 0], "sep": ["b", 1]}, "no such token"),
        ("post_processor", {"type": "TemplateProcessing", "single": []}, "each text once"),
        ("decoder", {"type": "CTC"}, "CTC"),
        ("model", {"type": "BPE", "vocab": {"a": 0, "b": 0}, "merges": []}, "two tokens have the id 0"),
        ("model", {"type": "BPE", "vocab": {"a": 0}, "merges": ["a a"]}, "lacks 'aa'"),
        ("model", {"type": "BPE", "vocab": {"a": 2**31}, "merges": []}, "token ids must be below"),
        ("model", {"type": "BPE", "vocab": {"a": 4_000_000}, "merges": []}, "65536 ids unused"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": r"(a+)\1"}}, "back reference"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": r"\c\\C"}}, r"\c"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"String": "a" * 20_000}}, "limit of 16384 bytes"),
    ],
)
def test_an_unsupported_or_damaged_part_is_named(text_driver, part, value, cause, tmp_path):
    plain = {"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(plain | {part: value}))
    assert cause in text_driver.error(tmp_path, stdin="[]")


@pytest.mark.parametrize("name", ["llama2", "qwen"])
def test_words_of_a_megabyte_take_linear_time(text_driver, name, tmp_path):
    units = ["a", "The", "A", "1234567", " ", "\n ", "日本語", "\u0301\u0323", "<s"]
    texts = [unit * (1_000_000 // len(unit.encode())) for unit in units]
    requests = json.dumps([{"text": text, "at_start": False} for text in texts])
    reference = FAMILIES[name]()
    answers = json.loads(text_driver(saved(reference, tmp_path), stdin=requests, caps=capped(20, 600)).stdout)
    for text, answer in zip(texts, answers, strict=True):
        same = sorted(set(answer["text"])) == sorted(set(text)) and len(answer["text"]) == len(text)
        assert same, f"the tokens of {text[:9]!a}... spell something else"


def test_many_added_tokens_take_linear_time(text_driver, tmp_path):
    added = [{"id": index, "content": f"<|reserved_{index}|>", "special": True} for index in range(100_000)]
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {}, "merges": []}, "added_tokens": added}))
    requests = json.dumps([{"text": "".join(token["content"] for token in added)}])
    [answer] = json.loads(text_driver(tmp_path, stdin=requests, caps=capped(5, 400)).stdout)
    assert answer["tokens"] == list(range(100_000))


def splitting_at(regex):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": regex}}}


@pytest.mark.parametrize(
    ("part", "unit"),
    [
        (splitting_at(r"a(?=a*+$)"), "a"),
        (splitting_at(r"(?:a|a){1,16}[bc]|a"), "a"),
        ({"added_tokens": [{"id": 1, "content": "a" * 8000 + "b"}]}, "a"),
        ({"added_tokens": [{"id": 1, "content": "\t", "rstrip": True}, {"id": 2, "content": "\n"}]}, "\t\n"),
    ],
    ids=["quadratic pattern", "exponential pattern", "long added token", "stripping added token"],
)
def test_a_search_that_explodes_is_refused(text_driver, part, unit, tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"a": 0}, "merges": []}} | part))
    requests = json.dumps([{"text": unit * 30_000}])
    assert "steps on this text" in text_driver.error(tmp_path, stdin=requests, caps=capped(5, 300))


@pytest.mark.parametrize(("growth", "cause"), [(60, "limit of 64 MiB"), (70, "64 times longer")])
def test_a_normalizer_cannot_fill_the_memory(text_driver, growth, cause, tmp_path):
    model = {"vocab": {"a": 0}, "merges": [], "unk_token": "a"}
    normalizer = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * growth}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model, "normalizer": normalizer}))
    assert cause in text_driver.error(tmp_path, stdin=json.dumps([{"text": "a" * 1_200_000}]), caps=capped(5, 800))


def test_too_many_end_tokens_are_refused(text_driver, tmp_path):
    model = {"vocab": {str(token): token for token in range(2000)}, "merges": []}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": model}))
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": list(range(2000))}))
    assert "1024 end tokens" in text_driver.error(tmp_path, stdin="[]")
