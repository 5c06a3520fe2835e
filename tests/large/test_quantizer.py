"""Our Q4_K_M beside that of llama-quantize, on real models."""

import llama_cpp_tools
import pytest


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-360M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"])
def test_q4_k_m_is_no_larger_and_no_further_from_the_original(dunnock, shared_data, tmp_path, name):
    text = shared_data / "text" / "wiki.test.raw"
    sample, original, importance = tmp_path / "sample.txt", tmp_path / "f16.gguf", tmp_path / "importance.gguf"
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    sample.write_text(text.read_text()[-200_000:][:4800])
    dunnock("quantize", name, original, "--type", "f16")
    llama_cpp_tools.run(
        llama_cpp_tools.program("llama-imatrix"), "-m", original, "-f", sample, "-o", importance, "-c", 400
    )

    for our_flags, their_flags in ([], []), (["--importance", sample], ["--imatrix", importance]):
        dunnock("quantize", original, ours, "--type", "q4_k_m", *our_flags)
        llama_cpp_tools.run(llama_cpp_tools.program("llama-quantize"), *their_flags, original, theirs, "Q4_K_M")
        divergences = []
        for file in ours, theirs:
            result = dunnock.json(
                "perplexity", file, text, "--against", original, "--context", 512, "--max-tokens", 2048
            )
            print(name, file.stem, "with" if our_flags else "without", "importance:", file.stat().st_size, result)
            divergences.append(result["kl_divergence"])
        assert ours.stat().st_size <= theirs.stat().st_size
        assert divergences[0] <= divergences[1]
