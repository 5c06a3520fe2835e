"""Embedding models and rerankers against sentence-transformers: tiny ones of each family, and two real ones."""

import json
import shutil
import string

import llama_cpp_tools
import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from tiny_models import END, END_ID, VOCABULARY, edit_json, rewrite_gguf, write_json, write_tokenizer
from tokenizers import processors

import dunnock as package

TEXTS = [
    "The dunnock is a small brown bird.",
    "a",
    "",
    "Hedge sparrows, as they were once called, build their nests low in bushes and lay bright blue eggs!",
    "  Où est la gare?\n",
    "It sings all year. " * 18,
]
QUERY = "Where do dunnocks nest?"
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
SPECIAL = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = string.ascii_lowercase + ".,?!:"
PIECES = [*SPECIAL, *LETTERS, *(f"##{letter}" for letter in LETTERS), "the", "bird", "##ing"]
ENCODER = SIZES | {"vocab_size": len(PIECES), "max_position_embeddings": 402, "pad_token_id": 1}
DECODER = SIZES | {"vocab_size": VOCABULARY, "num_key_value_heads": 2, "head_dim": 24, "max_position_embeddings": 800}
PROMPTS = {"prompts": {"query": "query: ", "document": "text: "}}


def save_model(folder, name, **settings):
    kind = getattr(transformers, name)
    torch.manual_seed(1)
    model = kind(kind.config_class(**settings))
    for key, values in model.named_parameters():
        centre = "norm" in key.lower() and key.endswith("weight") and "Gemma" not in name
        values.data = torch.randn_like(values) * 0.2 + float(centre)
    model.save_pretrained(folder)
    if "head_dim" in settings:
        tokenizer = write_tokenizer(folder)
        if name.endswith("Model"):
            tokenizer.post_processor = processors.TemplateProcessing(f"$A {END}", special_tokens=[(END, END_ID)])
            tokenizer.save(str(folder / "tokenizer.json"))
        edit_json(
            folder / "tokenizer_config.json",
            tokenizer_class="PreTrainedTokenizerFast",
            pad_token=END,
            add_bos_token=None,
        )
    else:
        inputs = ["input_ids", "attention_mask"] + ([] if "XLM" in name else ["token_type_ids"])
        vocabulary = {piece: i for i, piece in enumerate(PIECES)}
        transformers.BertTokenizer(vocabulary, model_input_names=inputs, model_max_length=400).save_pretrained(folder)


def write_modules(folder, pooling, dense=(), normalize=True, **more):
    """In the form that published models have. Each of `dense` is its outputs, and whether it has a bias and tanh."""
    width = SIZES["hidden_size"]
    modules = [("Pooling", {"word_embedding_dimension": width, f"pooling_mode_{pooling}": True} | more)]
    for outputs, full in dense:
        activation = "torch.nn.modules." + ("activation.Tanh" if full else "linear.Identity")
        modules.append(
            ("Dense", {"in_features": width, "out_features": outputs, "bias": full, "activation_function": activation})
        )
        width = outputs
    listed = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    random = np.random.default_rng(2)
    for i, (kind, config) in enumerate(modules + [("Normalize", None)] * normalize, start=1):
        listed.append({"idx": i, "name": str(i), "path": f"{i}_{kind}", "type": f"sentence_transformers.models.{kind}"})
        if config:
            (folder / f"{i}_{kind}").mkdir()
            write_json(folder / f"{i}_{kind}" / "config.json", config)
        if kind == "Dense":
            shapes = {"linear.weight": (config["out_features"], config["in_features"])}
            shapes |= {"linear.bias": config["out_features"]} if config["bias"] else {}
            weights = {name: random.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()}
            save_file(weights, folder / f"{i}_{kind}" / "model.safetensors")
    write_json(folder / "modules.json", listed)
    write_json(folder / "config_sentence_transformers.json", PROMPTS)


def as_nomic_publishes_it(folder):
    config = json.loads((folder / "config.json").read_text())
    names = {"n_embd": "hidden_size", "n_head": "num_attention_heads", "n_layer": "num_hidden_layers"}
    names |= {"n_inner": "intermediate_size", "layer_norm_epsilon": "layer_norm_eps"}
    off = ["causal", "prenorm", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "rotary_emb_interleaved"]
    own = {name: config[usual] for name, usual in names.items()} | dict.fromkeys(off, False)
    own |= {"activation_function": "swiglu", "rotary_emb_base": 1000, "rotary_emb_fraction": 1.0}
    own |= {"n_positions": 8192, "max_trained_positions": 2048, "rotary_emb_scale_base": None}
    edit_json(folder / "config.json", **own)
    return own | {"model_type": "nomic_bert"}


# For each: the class, its settings, and its modules if it embeds.
EMBEDDERS = {
    "bert": ("BertModel", ENCODER, {"pooling": "mean_tokens"}),
    "bert-first": ("BertModel", ENCODER | {"hidden_size": 64, "num_attention_heads": 8}, {"pooling": "cls_token"}),
    "bert-dense": (
        "BertModel",
        ENCODER,
        {"pooling": "mean_tokens", "dense": [(20, True)], "normalize": False, "include_prompt": False},
    ),
    "xlm-roberta": ("XLMRobertaModel", ENCODER | {"type_vocab_size": 1}, {"pooling": "cls_token"}),
    "nomic": ("NomicBertModel", ENCODER, {"pooling": "mean_tokens"}),
    "qwen3": ("Qwen3Model", DECODER, {"pooling": "lasttoken"}),
    "gemma": (
        "Gemma3TextModel",
        DECODER
        | {
            "use_bidirectional_attention": True,
            "query_pre_attn_scalar": 24,
            "sliding_window": 20,
            "num_hidden_layers": 6,  # The sixth sees the whole text.
        },
        {"pooling": "mean_tokens", "dense": [(96, False), (64, False)]},
    ),
}
CROSS_ENCODERS = {
    "bert-cross": ("BertForSequenceClassification", ENCODER | {"num_labels": 1}, None),
    "xlm-roberta-cross": (
        "XLMRobertaForSequenceClassification",
        ENCODER | {"num_labels": 1, "type_vocab_size": 1},
        None,
    ),
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    root = tmp_path_factory.mktemp("embedding")
    for case, (name, settings, modules) in (EMBEDDERS | CROSS_ENCODERS).items():
        save_model(root / case, name, **settings)
        if modules:
            write_modules(root / case, **modules)
    as_nomic_publishes_it(root / "nomic")
    write_qwen3_reranker(root / "Qwen3-Reranker-tiny")
    return root


def call(source, quantize=None, texts=None, **options):
    """The embeddings of `texts`, or else the logits of a ranking."""
    model = package.load(source, quantize, threads=1)
    if texts:
        return model.embed(texts, **options)
    return np.array([result.logit for result in model.rerank(**options)])


def refusal(source, **options):
    with pytest.raises(package.Error) as caught:
        call(source, **options)
    return str(caught.value)


@pytest.fixture
def converted(dunnock, tmp_path):
    def convert(folder):
        dunnock("quantize", folder, tmp_path / "ours.gguf", "--type", "f16")
        return tmp_path / "ours.gguf"

    return convert


def encode(folder, texts=TEXTS, **options):
    return SentenceTransformer(str(folder), device="cpu").encode(texts, **options)


def predict(folder, query, documents):
    model = CrossEncoder(str(folder), device="cpu")
    return model.predict([(query, document) for document in documents], activation_fn=torch.nn.Identity())


def cosines(ours, theirs):
    return (ours * theirs).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)


def write_qwen3_reranker(folder):
    save_model(folder, "Qwen3ForCausalLM", **DECODER | {"vocab_size": VOCABULARY + 4, "tie_word_embeddings": True})
    tokenizer = write_tokenizer(folder)
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["yes", "no"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "README.md").write_text("# Qwen3-Reranker")


def judge(folder, instruction="Given a web search query, retrieve relevant passages that answer the query"):
    """As the model's card does it."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    start = (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
        'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    )
    end = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    yes, no = tokenizer.convert_tokens_to_ids(["yes", "no"])
    scores = []
    for text in TEXTS:
        parts = [start, f"<Instruct>: {instruction}\n<Query>: {QUERY}\n<Document>: {text}", end]
        ids = [token for part in parts for token in tokenizer.encode(part, add_special_tokens=False)]
        logits = model(torch.tensor([ids])).logits[0, -1]
        scores.append((logits[yes] - logits[no]).item())
    return scores


@pytest.mark.parametrize("case", EMBEDDERS)
def test_each_family_embeds_as_sentence_transformers_does(tiny, converted, case):
    expected = encode(tiny / case, prompt_name="query")
    members = {"texts": TEXTS, "prompt_name": "query"}
    # A decoder keeps its keys and values in F16.
    np.testing.assert_allclose(call(tiny / case, **members), expected, atol=5e-4 if case == "qwen3" else 2e-5)
    np.testing.assert_allclose(call(converted(tiny / case), **members), expected, atol=5e-3)
    assert cosines(call(tiny / case, "q8_0", **members), expected).min() > 0.99


@pytest.mark.parametrize("case", CROSS_ENCODERS)
def test_cross_encoders_score_and_cut_as_sentence_transformers_does(tiny, converted, case):
    documents = [*filter(None, TEXTS), "long " * 50, "longer " * 100]
    for query in (QUERY, "a question " * 30):
        expected = predict(tiny / case, query, documents)
        members = {"query": query, "documents": documents, "truncate": True}
        np.testing.assert_allclose(call(tiny / case, **members), expected, atol=5e-5)
    np.testing.assert_allclose(call(converted(tiny / case), **members), expected, atol=1e-2)
    assert "has 605 tokens, but the model takes at most 400" in refusal(
        tiny / case, query="a b", documents=documents[-1:]
    )


def test_qwen3_reranker_follows_its_card(tiny, converted):
    folder, members = tiny / "Qwen3-Reranker-tiny", {"query": QUERY, "documents": TEXTS}
    np.testing.assert_allclose(call(folder, **members), judge(folder), atol=5e-3)
    members["instruction"] = "Find birds"
    expected = judge(folder, "Find birds")
    np.testing.assert_allclose(call(folder, **members), expected, atol=5e-3)
    np.testing.assert_allclose(call(converted(folder), **members), expected, atol=3e-2)


def test_files_from_the_converter_of_llama_cpp(tiny):
    embedders = ["bert", "xlm-roberta", "nomic", "qwen3", "gemma"]
    # Qwen3-Embedding names this class, though it has no head.
    edit_json(tiny / "qwen3" / "config.json", architectures=["Qwen3ForCausalLM"])
    folders = [tiny / case for case in [*embedders, *CROSS_ENCODERS, "Qwen3-Reranker-tiny"]]
    llama_cpp_tools.convert(folders)
    for case in embedders:
        expected = call(tiny / case, texts=TEXTS)
        np.testing.assert_allclose(call(tiny / f"{case}.gguf", texts=TEXTS), expected, atol=1e-4, err_msg=case)
    members = {"query": QUERY, "documents": TEXTS}
    for case in ["xlm-roberta-cross", "Qwen3-Reranker-tiny"]:
        expected = call(tiny / case, **members)
        np.testing.assert_allclose(call(tiny / f"{case}.gguf", **members), expected, atol=1e-3, err_msg=case)
    assert "lacks the pooler" in refusal(tiny / "bert-cross.gguf", **members)
    changed = rewrite_gguf(tiny / "bert.gguf", {"bert.pooling_type": 9})
    assert "bert.pooling_type is 9" in refusal(changed, texts=TEXTS)
    names = {"dense_2": "dense.0", "dense_3": "dense.1", "output_norm": "norm"}
    from_ollama = rewrite_gguf(tiny / "gemma.gguf", {"general.architecture": "gemma3"}, renamed=names)
    np.testing.assert_array_equal(call(from_ollama, texts=TEXTS), call(tiny / "gemma.gguf", texts=TEXTS))


def test_other_forms_of_the_same_folder(tiny, tmp_path):
    SentenceTransformer(str(tiny / "bert-dense"), device="cpu").save(str(tmp_path / "saved"), create_model_card=False)
    assert (call(tmp_path / "saved", texts=TEXTS) == call(tiny / "bert-dense", texts=TEXTS)).all()

    CrossEncoder(str(tiny / "bert-cross"), device="cpu").save(str(tmp_path / "cross"), create_model_card=False)
    members = {"query": QUERY, "documents": TEXTS}
    assert (call(tmp_path / "cross", **members) == call(tiny / "bert-cross", **members)).all()

    nomic = shutil.copytree(tiny / "nomic", tmp_path / "nomic")
    write_json(nomic / "config.json", as_nomic_publishes_it(nomic))
    assert (call(nomic, texts=TEXTS) == call(tiny / "nomic", texts=TEXTS)).all()

    bare = shutil.copytree(tiny / "bert", tmp_path / "bare")
    (bare / "modules.json").unlink()
    expected = encode(bare)
    weights = load_file(bare / "model.safetensors")
    old = {
        f"bert.{name}".replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weights[name]
        for name in weights
    }
    save_file(old, bare / "model.safetensors")
    np.testing.assert_allclose(call(bare, texts=TEXTS), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling_mode_max_tokens: true is not supported"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, '"weightedmean" is not supported'),
        ("1_Pooling/config.json", {"pooling_mode_cls_token": True}, "several kinds of pooling"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.ReLU"}, "ReLU"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual"),
        ("2_Dense/config.json", {"in_features": 32}, "from 32 to 20 values cannot follow 64"),
        ("sentence_bert_config.json", {"query_length": 8}, "query_length"),
        ("sentence_bert_config.json", {"max_seq_length": 20}, "but the model takes at most 20"),
        ("config_sentence_transformers.json", {"default_prompt_name": "other"}, "is not among the prompts"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("config.json", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("modules.json", {"type": "sentence_transformers.models.LayerNorm"}, "LayerNorm is not supported"),
        ("modules.json", {"type": "custom.Dense"}, "custom.Dense is not supported"),
        ("modules.json", {"path": "../2_Dense"}, "is not a folder of the model"),
    ],
)
def test_what_is_not_understood_is_refused(tiny, tmp_path, file, changes, message):
    folder = shutil.copytree(tiny / "bert-dense", tmp_path / "model")
    if file == "modules.json":
        *first, last = json.loads((folder / file).read_text())
        write_json(folder / file, [*first, last | changes])
    else:
        edit_json(folder / file, **changes)
    assert message in refusal(folder, texts=TEXTS)


def test_a_classifier_with_several_labels_is_refused(tmp_path):
    save_model(tmp_path, "BertForSequenceClassification", **ENCODER | {"num_labels": 3})
    assert "has 3 labels" in refusal(tmp_path, query=QUERY, documents=TEXTS)


REAL_TEXTS = [
    *TEXTS,
    "Die Heckenbraunelle ist ein Singvogel.",
    "林岩鹨是一种小鸟。🐦",
    "Лесная завирушка [MASK] <unk>",
    "many words " * 200,
]


def test_a_real_embedding_model():
    model, members = "sentence-transformers/all-MiniLM-L6-v2", {"texts": REAL_TEXTS, "truncate": True}
    expected = encode(model, REAL_TEXTS)
    np.testing.assert_allclose(call(model, **members), expected, atol=1e-4)
    assert cosines(call(model, "q8_0", **members), expected).min() > 0.999


def test_a_real_cross_encoder():
    model, members = (
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        {"query": QUERY, "documents": [*filter(None, REAL_TEXTS[:-2])]},
    )
    expected = predict(model, QUERY, members["documents"])
    np.testing.assert_allclose(call(model, **members), expected, atol=1e-3)
    np.testing.assert_allclose(call(model, "q8_0", **members), expected, atol=0.2)


def test_a_real_embedding_is_the_same_bits_in_any_batch_and_on_the_plain_kernels(dunnock):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    alone = dunnock.json("embed", name, TEXTS[0], "--quantize", "q8_0", env={"DUNNOCK_ISA": "scalar"})["embeddings"]
    together = package.load(name, "q8_0", threads=2).embed([*map(str, range(500)), TEXTS[0], *map(str, range(500))])
    assert (together[500] == np.float32(alone[0])).all()
