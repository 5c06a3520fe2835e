#include <cmath>
#include <csignal>
#include <cstring>
#include <numeric>
#include <random>

#include "base/text_file.h"
#include "formats/gguf.h"
#include "formats/gguf_writer.h"
#include "formats/safetensors.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock::formats {
namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// A safetensors file whose data is the floats 0, 1, 2...
std::string safetensors(const std::string& header, int floats) {
  std::string bytes = bytes_of<std::uint64_t>(header.size()) + header;
  for (int i = 0; i < floats; ++i) bytes += bytes_of(static_cast<float>(i));
  return bytes;
}

std::string entry(const std::string& name, const char* shape, const char* offsets, const char* type = "F32") {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + '}';
}

Floats rows_of(const Matrix& matrix) {
  Floats values(matrix.rows * matrix.columns);
  matrix.read_rows(0, matrix.rows, values.data());
  return values;
}

class Files : public ::testing::Test {
 protected:
  /// File systems flush a file that is overwritten, which would take most of these tests' time.
  fs::path fresh(std::string_view name, const std::string& bytes) const {
    fs::remove(folder / name);
    return folder.write(name, bytes);
  }

  Tensors open(const std::string& bytes) const { return open_safetensors(fresh("model.safetensors", bytes)); }
  Gguf open_gguf(const std::string& bytes) const { return Gguf(fresh("other.gguf", bytes)); }

  std::string small_gguf() const {
    GgufWriter writer;
    writer.set_u32("count", 1);
    writer.set_string("name", "tiny");
    writer.set_u32("count", 300);
    writer.set_f32("scale", 0.5F);
    writer.set_bool("flag", true);
    writer.set_strings("words", Names{"a", "", "語"});
    writer.set_i32s("kinds", std::vector<std::int32_t>{-1, 2});
    writer.set_f32s("scores", Floats{1.5F});
    writer.add_vector("norm", {1, 2, 3});
    writer.add_tensor("weight", TensorType::q8_0, {16, 32},
                      [](std::size_t, std::size_t count, std::byte* stored) { std::memset(stored, 1, count * 34); });
    writer.write(folder / "small.gguf");
    return base::read_file(folder / "small.gguf");
  }

  void write_part(int number, int count, int tensors) const {
    GgufWriter writer;
    writer.set_u32("split.no", number);
    writer.set_u32("split.count", count);
    writer.set_u32("split.tensors.count", tensors);
    writer.add_vector("t" + std::to_string(number), {static_cast<float>(number)});
    writer.write(folder / gguf_part_names("m-00001-of-00002.gguf").at(number));
  }

  test::TempDir folder;
};

TEST(Quantize, ValuesThatAreNotFiniteSpoilOnlyTheirBlock) {
  for (const TensorType type : {TensorType::q8_0, TensorType::q4_0}) {
    Floats values(128, 1e-44F);
    values[3] = NAN;
    values[40] = -INFINITY;
    std::fill(values.begin() + 96, values.end(), -127.0F);
    std::vector<std::byte> stored(stored_bytes(type, values.size()));
    quantize(type, values.data(), values.size(), stored.data());
    dequantize(type, stored.data(), values.size(), values.data());
    EXPECT_TRUE(std::isnan(values[3]) && std::isnan(values[40]));
    EXPECT_EQ(values[70], 0);
    EXPECT_EQ(values[100], -127);
  }
  EXPECT_ERROR(stored_bytes(TensorType::q4_k, 32), invalid_argument, "Q4_K needs a multiple of 256 values, got 32");
  EXPECT_ERROR(quantize(TensorType::q3_k, nullptr, 0, nullptr), unsupported, "Q3_K");
}

TEST_F(Files, MatricesAreSlicedAndTransposed) {
  const Tensors tensors = open(safetensors('{' + entry("w", "[45,70]", "[0,12600]") + '}', 45 * 70));
  const Matrix plain = tensors.matrix("w", 45, 70);
  Floats expected(140);
  std::iota(expected.begin(), expected.end(), 70.0F);
  EXPECT_EQ(rows_of(plain.slice(1, 2)), expected);

  const Matrix part = tensors.transposed_matrix("w", 70, 45).slice(3, 66);
  expected.clear();
  for (int row = 3; row < 69; ++row) {
    for (int column = 0; column < 45; ++column) expected.push_back(static_cast<float>(column * 70 + row));
  }
  EXPECT_EQ(rows_of(part), expected);
  EXPECT_ERROR(plain.slice(44, 2), invalid_argument, "outside a matrix of 45");
}

TEST_F(Files, TensorsSayWhatWasExpectedAndWhatCame) {
  const Tensors tensors = open(safetensors(R"({"__metadata__":{"format":"pt"},)" + entry("v", "[2]", "[0,8]") + ',' +
                                               entry("ids", "[1]", "[8,16]", "I64") + '}',
                                           4));
  EXPECT_EQ(tensors.vector("v", 2), (Floats{0, 1}));
  EXPECT_ERROR(tensors.matrix("v", 2, 1), bad_file, "tensor v should have the shape [2, 1], but has [2]");
  EXPECT_ERROR(tensors.vector("w", 2), bad_file, "model.safetensors: tensor w is missing");
  EXPECT_ERROR(tensors.vector("ids", 1), unsupported, "tensor ids has the unsupported type I64");
}

TEST_F(Files, OuterDimensionsOfOneDoNotCount) {
  const Tensors tensors =
      open(safetensors('{' + entry("row", "[2]", "[0,8]") + ',' + entry("one", "[]", "[8,12]") + '}', 3));
  EXPECT_EQ(rows_of(tensors.matrix("row", 1, 2)), (Floats{0, 1}));
  EXPECT_EQ(rows_of(tensors.transposed_matrix("row", 2, 1)), (Floats{0, 1}));
  EXPECT_EQ(tensors.vector("one", 1), Floats{2});
}

TEST_F(Files, DamagedSafetensorsAreRefused) {
  const std::pair<std::string, const char*> cases[] = {
      {entry("w", "[5]", "[0,20]"), "cut short"},
      {entry("w", "[3]", "[0,16]"), "3 values of F32 need 12 bytes, but have 16"},
      {entry("w", "[0]", "[8,4]"), "not a range"},
      {entry("w", "[1]", "[0,18446744073709551615]", "U8"), "not a range"},
      {entry("w", "[4294967296,4294967296]", "[0,0]"), "impossibly large"},
      {entry("w", "[-1]", "[0,4]"), "/w/shape/0: expected an integer of 0 or more"},
      {entry("a", "[2]", "[0,8]") + ',' + entry("b", "[2]", "[4,12]"), "tensor b overlaps a"},
      {R"("w": 1)", "expected an object"},
      {entry("w", "[3]", "[0,12]"), "4 of its bytes belong to no tensor"},
      {entry("a", "[1]", "[0,4]") + ',' + entry("b", "[1]", "[12,16]"), "8 of its bytes belong to no tensor"},
      {entry("w", "[2]", "[0,8]") + ',' + entry("w", "[2]", "[8,16]"), "8 of its bytes belong to no tensor"},
  };
  for (const auto& each : cases) EXPECT_ERROR(open(safetensors('{' + each.first + '}', 4)), bad_file, each.second);
  EXPECT_ERROR(open("some other file"), bad_file, "not a safetensors file");
}

TEST_F(Files, ShardsAreFoundByTheirIndex) {
  folder.write("1.safetensors",
               safetensors('{' + entry("a", "[1]", "[0,4]") + ',' + entry("b", "[1]", "[4,8]") + '}', 2));
  folder.write("2.safetensors",
               safetensors('{' + entry("c", "[2]", "[0,8]") + ',' + entry("b", "[1]", "[8,12]") + '}', 3));
  EXPECT_ERROR(open_safetensors(folder.path()), not_found, "shards but no model.safetensors.index.json");
  folder.write(safetensors_index_name, R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})");
  EXPECT_EQ(open_safetensors(folder.path()).vector("b", 1), Floats{2});
  fs::remove(folder / "2.safetensors");
  EXPECT_ERROR(open_safetensors(folder.path()), not_found, "2.safetensors: no such file");

  for (const std::string name :
       {"../1.safetensors", "/1.safetensors", "a/../../b", "..", "", R"(a\u0000b)", R"(..\\a)"}) {
    folder.write(safetensors_index_name, R"({"weight_map": {"a": ")" + name + "\"}}");
    EXPECT_ERROR(open_safetensors(folder.path()), bad_file, "not a file in the model's folder") << name;
  }
}

TEST_F(Files, AFolderWithoutSafetensorsSaysWhatItHas) {
  EXPECT_ERROR(open_safetensors(folder.path()), not_found, "model.safetensors is missing");
  folder.write("pytorch_model.bin", "PK");
  EXPECT_ERROR(open_safetensors(folder.path()), unsupported, "only PyTorch weights");
}

TEST_F(Files, WhatStandsInPlaceOfAModelIsNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:5af5\nsize 269060552\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html>\n<html>", "HTML page"},
      {"<?xml version=\"1.0\"?><Error>", "server's error"},
      {"Entry not found", "the Hub's error"},
      {"PK\x03\x04 archive", "PyTorch checkpoint"},
  };
  for (const auto& each : cases) {
    EXPECT_ERROR(open(each.first), bad_file, each.second);
    EXPECT_ERROR(open_gguf(each.first), bad_file, each.second);
  }
}

TEST_F(Files, EveryHalfDownloadIsNamed) {
  const std::string gguf = small_gguf();
  const std::string tensors = safetensors('{' + entry("w", "[4]", "[0,16]") + '}', 4);
  for (std::size_t size = 1; size < gguf.size(); ++size) {
    EXPECT_ERROR(open_gguf(gguf.substr(0, size)), bad_file, "cut short") << size;
    if (size < tensors.size()) {
      EXPECT_ERROR(open(tensors.substr(0, size)), bad_file, "cut short") << size;
    }
  }
}

TEST_F(Files, GgufMetadataIsTyped) {
  const Gguf file = open_gguf(small_gguf());
  EXPECT_EQ(file.metadata().front().key(), "count");
  EXPECT_EQ(file.get("count", 0), 300);
  EXPECT_EQ(file.get("count", 0.0), 300.0);
  EXPECT_EQ(file.get("scale", 0.0F), 0.5F);
  EXPECT_EQ(file.get("name", ""), "tiny");
  EXPECT_EQ(file.get("absent", 4), 4);
  EXPECT_TRUE(file.get("flag", false));
  EXPECT_EQ(file.at("words").strings(), (std::vector<std::string_view>{"a", "", "語"}));
  EXPECT_EQ(file.at("kinds").integers(), (std::vector<std::int64_t>{-1, 2}));
  EXPECT_EQ(file.at("scores").floats(), Floats{1.5F});
  EXPECT_EQ(file.tensors().vector("norm", 3), (Floats{1, 2, 3}));
  EXPECT_EQ(file.tensors().matrix("weight", 16, 32).type, TensorType::q8_0);
  EXPECT_ERROR(file.at("name").as_int(), bad_file, "other.gguf: name: expected an integer, got string");
  EXPECT_ERROR(file.at("kinds").strings(), bad_file, "kinds: expected a string, got int32");
  EXPECT_ERROR(file.at("count").as<std::uint8_t>(), bad_file, "300 is out of range");
  EXPECT_ERROR(file.at("absent"), bad_file, "absent is missing");
}

TEST_F(Files, DamagedGgufsAreRefused) {
  const std::string good = small_gguf();
  const auto with = [&](std::size_t at, const std::string& bytes) {
    return open_gguf(std::string(good).replace(at, bytes.size(), bytes));
  };
  const auto huge = bytes_of(std::uint64_t{1} << 63);
  const std::size_t listing = good.find("weight") + 6;
  EXPECT_EQ(with(4, bytes_of(2)).get("count", 0), 300);
  EXPECT_ERROR(with(0, "tjgg"), unsupported, "old GGML format");
  EXPECT_ERROR(with(0, "ABCD"), bad_file, "not a GGUF file");
  EXPECT_ERROR(with(4, bytes_of(1)), unsupported, "version 1");
  EXPECT_ERROR(with(4, bytes_of(3 << 24)), unsupported, "big-endian");
  EXPECT_ERROR(with(8, huge), bad_file, "tensors are more than the limit");
  EXPECT_ERROR(with(24, huge), bad_file, "impossible length");
  EXPECT_ERROR(with(good.find("scale"), "count"), bad_file, "\"count\" appears twice");
  EXPECT_ERROR(with(good.find("scale") + 5, bytes_of(13)), bad_file, "unknown metadata type 13");
  EXPECT_ERROR(with(good.find("kinds") + 13, huge), bad_file, "impossible length");
  EXPECT_ERROR(with(24, bytes_of(0)), bad_file, "a key before byte 32 has 0 bytes");
  EXPECT_ERROR(with(listing - 14, bytes_of(65)), bad_file, "has 65 bytes, but must have 1 to 64");
  EXPECT_ERROR(with(good.find("flag") + 8, "\2").get("flag", false), bad_file, "flag: a boolean must be 0 or 1");
  EXPECT_ERROR(with(listing + 20, bytes_of(42)), bad_file, "not whole blocks");
  EXPECT_ERROR(with(listing + 20, bytes_of(43)).tensors().matrix("weight", 16, 32), unsupported, "type F8_E4M3");
  EXPECT_ERROR(with(listing, bytes_of(5)), bad_file, "too many dimensions");
  EXPECT_ERROR(with(listing + 4, bytes_of(31)), bad_file, "not whole blocks");
  EXPECT_ERROR(with(listing + 12, huge), bad_file, "impossibly large");
  EXPECT_ERROR(with(listing + 20, bytes_of(99)).tensors().matrix("weight", 16, 32), unsupported, "type number 99");
  EXPECT_ERROR(with(listing + 24, bytes_of(33)), bad_file, "not aligned");
  EXPECT_ERROR(with(listing + 24, bytes_of(0)), bad_file, "overlaps");
  EXPECT_ERROR(with(listing + 24, huge), bad_file, "impossible offset");
}

TEST_F(Files, AnAlignmentIsAMultipleOfEightOrAPowerOfTwo) {
  const auto aligned = [&](std::uint32_t alignment) {
    GgufWriter writer;
    writer.set_u32("general.alignment", alignment);
    writer.write(folder / "aligned.gguf");
    return Gguf(folder / "aligned.gguf").get("general.alignment", 0U);
  };
  for (const std::uint32_t good : {4, 24}) EXPECT_EQ(aligned(good), good);
  for (const std::uint32_t bad : {0, 12}) EXPECT_ERROR(aligned(bad), bad_file, "general.alignment is");
}

TEST_F(Files, RandomDamageGivesAnErrorOrTensorsInsideTheFile) {
  const std::string good = small_gguf();
  const std::size_t header_size = good.find("weight") + 38;
  std::mt19937 random(3);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = good;
    for (int i = 0; i < 2; ++i) bytes[random() % header_size] = static_cast<char>(random() >> (24 + random() % 8));
    try {
      const Gguf file = open_gguf(bytes);
      for (const Tensor& tensor : file.tensors().all()) {
        EXPECT_LT(tensor.bytes, bytes.size());
        EXPECT_EQ(rows_of(tensor.matrix()).size(), tensor.values());
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 2000);
}

TEST_F(Files, AnyPartOpensASplitGguf) {
  const fs::path first = folder / "m-00001-of-00002.gguf";
  const fs::path second = folder / "m-00002-of-00002.gguf";
  write_part(0, 2, 2);
  EXPECT_ERROR(Gguf(first), not_found, "m-00002-of-00002.gguf: no such file");
  EXPECT_EQ(Gguf(first, Gguf::Parts::first).tensors().all().size(), 1U);
  write_part(1, 3, 2);
  EXPECT_ERROR(Gguf(first), bad_file, "is not part 2 of 2");
  write_part(1, 2, 2);
  EXPECT_EQ(Gguf(second).path(), first);
  EXPECT_EQ(Gguf(second).tensors().vector("t1", 1), Floats{1});
  write_part(0, 2, 5);
  EXPECT_ERROR(Gguf(first), bad_file, "should have 5 tensors, but have 2");
  fs::rename(first, folder / "m.gguf");
  EXPECT_ERROR(Gguf(folder / "m.gguf"), bad_file, "one of 2 parts");
}

TEST_F(Files, AWriterThatGivesUpLeavesTheOldFile) {
  const std::string old = small_gguf();
  GgufWriter writer;
  writer.add_vector("v", {1});
  EXPECT_ERROR(writer.add_vector("v", {1}), invalid_argument, "added before");
  EXPECT_ERROR(writer.add_tensor("w", TensorType::q4_0, {2, 48}, {}), invalid_argument, "not whole blocks of Q4_0");
  const auto cancel = [](std::uint64_t, std::uint64_t) { throw Error(ErrorKind::cancelled, "enough"); };
  EXPECT_ERROR(writer.write(folder / "small.gguf", cancel), cancelled, "enough");
  EXPECT_EQ(base::read_file(folder / "small.gguf"), old);
}

#ifndef _WIN32  // It has no fork.
TEST_F(Files, AWriterThatIsKilledLeavesTheOldFile) {
  const std::string old = small_gguf();
  GgufWriter writer;
  writer.add_vector("v", Floats(100'000));
  const auto die = [](std::uint64_t, std::uint64_t) { std::raise(SIGKILL); };
  EXPECT_EXIT(writer.write(folder / "small.gguf", die), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(base::read_file(folder / "small.gguf"), old);
}
#endif

TEST(Gguf, OpensAVocabularyAlone) {
  const auto path = test::shared_data("vocabularies/ggml-vocab-gpt-2.gguf");
  SKIP_WITHOUT(path);
  const Gguf file(path);
  EXPECT_EQ(file.at("tokenizer.ggml.tokens").strings().at(50256), "<|endoftext|>");
  EXPECT_ERROR(file.tensors().at("token_embd.weight"), bad_file, "has no weights");
}

}  // namespace
}  // namespace dunnock::formats
