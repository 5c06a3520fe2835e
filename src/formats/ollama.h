#pragma once

#include "formats/gguf.h"

namespace dunnock::formats {

/// Ollama's converter has its own names for some keys and tensors, and leaves others out. This gives such a file
/// llama.cpp's names, in memory. Other files stay as they are.
void translate_ollama(Gguf& file);

}  // namespace dunnock::formats
