// For tests/python/test_formats.py: `formats_driver IN OUT.gguf [TYPE]` copies a GGUF or safetensors model into one
// GGUF file, with every tensor converted to TYPE.

#include <cstdio>

#include "dunnock/error.h"
#include "formats/gguf_writer.h"
#include "formats/safetensors.h"

using namespace dunnock::formats;

int main(int count, char** arguments) try {
  if (count < 3) return 2;
  const std::filesystem::path source = arguments[1];
  GgufWriter writer;
  Tensors tensors;
  if (source.extension() == ".gguf") {
    const Gguf file(source);
    for (const GgufValue& value : file.metadata()) writer.copy(value);
    tensors = file.tensors();
  } else {
    tensors = open_safetensors(source);
  }
  for (const Tensor& tensor : tensors.all()) {
    const Matrix matrix = tensor.matrix();
    writer.add_matrix(tensor.name, matrix, count > 3 ? tensor_type_named(arguments[3]).value() : matrix.type);
  }
  writer.write(arguments[2]);
} catch (const dunnock::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
