// Each line holds the function that reads an architecture, its `model_type` in config.json, and its name in a GGUF.
// A GGUF is read by the first line that has its name.
ARCHITECTURE(gemma3, "gemma3_text", "gemma3")
ARCHITECTURE(gemma3, "gemma3", "gemma3")
ARCHITECTURE(gpt2, "gpt2", "gpt2")
ARCHITECTURE(granite, "granite", "granite")
ARCHITECTURE(llama, "llama", "llama")
ARCHITECTURE(mistral, "mistral", "llama")
ARCHITECTURE(phi3, "phi3", "phi3")
ARCHITECTURE(qwen2, "qwen2", "qwen2")
ARCHITECTURE(qwen3, "qwen3", "qwen3")
ARCHITECTURE(smollm3, "smollm3", "smollm3")
