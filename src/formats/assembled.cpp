#include "formats/assembled.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "base/fail.h"
#include "base/os/input_file.h"
#include "base/utf8.h"

namespace dunnock::formats {
namespace {

constexpr std::size_t block_values = 32;
constexpr std::size_t code_bytes = block_values / 2;
constexpr std::size_t block_bytes = 1 + code_bytes;

/// From neighbours in one byte, to codes i and i + 16 in one byte as in a GGUF.
void pair_halves(const std::byte* neighbours, std::byte* paired) {
  using Bytes [[gnu::vector_size(8)]] = std::uint8_t;
  Bytes first;
  Bytes second;
  std::memcpy(&first, neighbours, sizeof first);
  std::memcpy(&second, neighbours + sizeof first, sizeof second);
  const Bytes even = (first & 15) | second << 4;
  const Bytes odd = first >> 4 | (second & 240);
  const auto both = __builtin_shufflevector(even, odd, 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
  std::memcpy(paired, &both, sizeof both);
}

void require_bytes(const Tensor& tensor, std::size_t rows, std::size_t columns, std::size_t bytes_per_block) {
  const auto values = count_values(std::vector{rows, columns});
  if (tensor.type_name == "U8" && values && columns % block_values == 0 && tensor.values() == tensor.bytes &&
      tensor.bytes == *values / block_values * bytes_per_block) {
    return;
  }
  fail(ErrorKind::bad_file, "{}: tensor {} does not hold the bytes of {} rows of {} values in MXFP4",
       tensor.file->path().string(), base::printable(tensor.name), rows, columns);
}

}  // namespace

Matrix every_other_row(const Matrix& matrix, std::size_t first) {
  // Either way the wanted pieces take turns with the others: whole lines, or single values.
  const std::size_t piece = matrix.transposed ? type_info(matrix.type).block_bytes : matrix.stride;
  Matrix half = matrix;
  half.rows /= 2;
  if (matrix.transposed) half.stride /= 2;
  half.offset = 0;
  half.assemble = std::make_shared<Matrix::Assemble>([=](std::size_t offset, std::span<std::byte> bytes) {
    std::vector<std::byte> both(2 * bytes.size());
    matrix.read_stored(matrix.offset + 2 * offset, both);
    for (std::size_t i = 0; i < bytes.size(); i += piece) std::copy_n(&both[2 * i + first * piece], piece, &bytes[i]);
  });
  return half;
}

Matrix mxfp4_matrix(const Tensor& codes, const Tensor& scales, std::size_t rows, std::size_t columns) {
  require_bytes(codes, rows, columns, code_bytes);
  require_bytes(scales, rows, columns, 1);
  const auto assemble = [codes, scales](std::size_t offset, std::span<std::byte> bytes) {
    const std::size_t first = offset / block_bytes;
    const std::size_t count = bytes.size() / block_bytes;
    std::vector<std::byte> own_codes(count * code_bytes);
    std::vector<std::byte> own_scales(count);
    codes.file->read(codes.offset + first * code_bytes, own_codes);
    scales.file->read(scales.offset + first, own_scales);
    for (std::size_t i = 0; i < count; ++i) {
      bytes[i * block_bytes] = own_scales[i];
      pair_halves(&own_codes[i * code_bytes], &bytes[i * block_bytes + 1]);
    }
  };
  return {.type = TensorType::mxfp4,
          .rows = rows,
          .columns = columns,
          .stride = columns / block_values * block_bytes,
          .file = codes.file,
          .assemble = std::make_shared<Matrix::Assemble>(assemble)};
}

}  // namespace dunnock::formats
