#include "formats/safetensors.h"

#include <algorithm>
#include <cstdint>
#include <set>

#include "base/fail.h"
#include "base/json.h"
#include "base/os/file_calls.h"
#include "base/os/input_file.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "formats/blocks.h"

namespace dunnock::formats {
namespace {

namespace fs = std::filesystem;
using base::Json;

constexpr std::size_t max_header_bytes = 100'000'000;  // The format's own limit.
constexpr std::size_t max_dimensions = 16;
constexpr std::size_t max_shards = 4096;
constexpr std::size_t max_file_name_bytes = 1024;

/// `start` is where the file's tensor data begins.
Tensor read_tensor(const base::JsonMember& entry, const std::shared_ptr<const base::InputFile>& file,
                   std::size_t start) {
  Tensor tensor = {
      .name = std::string(entry.key), .type_name = entry.value.at("dtype").as<std::string>(), .file = file};
  if (const auto type = tensor_type_named(tensor.type_name); type && type_info(*type).block_values == 1) {
    tensor.type = type;
  }

  const Json shape = entry.value.at("shape");
  if (shape.size() > max_dimensions) shape.reject(fmt::format("more than {} dimensions", max_dimensions));
  for (const Json& size : shape.items()) tensor.shape.push_back(size.as<std::size_t>());
  if (!count_values(tensor.shape)) shape.reject("impossibly large");

  const Json offsets = entry.value.at("data_offsets");
  const auto begin = offsets.at(0).as<std::size_t>();
  const auto end = offsets.at(1).as<std::size_t>();
  if (offsets.size() != 2 || begin > end || end > SIZE_MAX - start) offsets.reject("not a range of bytes");
  if (tensor.type && end - begin != stored_bytes(*tensor.type, tensor.values())) {
    offsets.reject(fmt::format("{} values of {} need {} bytes, but have {}", tensor.values(), tensor.type_name,
                               stored_bytes(*tensor.type, tensor.values()), end - begin));
  }
  require_size(*file, start + end);
  tensor.offset = start + begin;
  tensor.bytes = end - begin;
  return tensor;
}

std::vector<Tensor> read_tensors(const fs::path& path) {
  const auto file = std::make_shared<const base::InputFile>(path);
  const std::string start = file->text(0, 4096);
  base::reject_placeholder(start, path.string());
  constexpr std::size_t prefix = sizeof(std::uint64_t);
  require_size(*file, prefix + 1);
  const auto length = load_block<std::uint64_t>(reinterpret_cast<const std::byte*>(start.data()));
  if (length > std::max(max_header_bytes, file->size()) || start.substr(prefix, 1).find_first_of("{ \t\r\n") != 0) {
    fail(ErrorKind::bad_file, "{} is not a safetensors file", path.string());
  }
  if (length > max_header_bytes) {
    fail(ErrorKind::bad_file, "the header of {} is larger than the limit of {} bytes", path.string(), max_header_bytes);
  }
  require_size(*file, prefix + length);

  const Json header = Json::parse(file->text(prefix, length), {.name = "the header of " + path.string()});
  std::vector<Tensor> tensors;
  std::size_t described = prefix + length;
  for (const auto& entry : header.members()) {
    if (entry.key == "__metadata__") continue;
    described += tensors.emplace_back(read_tensor(entry, file, prefix + length)).bytes;
  }
  // The format allows no other bytes. They show a download that was resumed at the wrong place, with wrong weights.
  if (described < file->size()) {
    fail(ErrorKind::bad_file, "{} is damaged: {} of its bytes belong to no tensor", path.string(),
         file->size() - described);
  }
  return tensors;
}

std::vector<std::string> shards_of(const Json& weight_map) {
  std::set<std::string_view> names;
  for (const auto& [tensor, shard] : weight_map.members()) {
    if (shard.as_string().size() > max_file_name_bytes || !stays_in_folder(shard.as_string())) {
      shard.reject(fmt::format("\"{}\" is not a file in the model's folder", base::printable(shard.as_string())));
    }
    names.insert(shard.as_string());
  }
  if (names.size() > max_shards) weight_map.reject(fmt::format("more shards than the limit of {}", max_shards));
  return {names.begin(), names.end()};
}

void add_shards(Tensors& tensors, const fs::path& index) {
  const Json weight_map = Json::load(index).at("weight_map");
  for (const std::string& name : shards_of(weight_map)) {
    std::vector<Tensor> shard = read_tensors(index.parent_path() / name);
    // Where two shards have the same tensor, the index says which counts.
    std::erase_if(shard, [&](const Tensor& tensor) { return weight_map.get(tensor.name, name.c_str()) != name; });
    tensors.add(std::move(shard));
  }
}

/// The weights of a folder that has neither of the usual names.
fs::path only_weights_in(const fs::path& folder) {
  std::vector<fs::path> found;
  bool pytorch = false;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".safetensors") found.push_back(entry.path());
    pytorch = pytorch || entry.path().filename().string().starts_with("pytorch_model");
  }
  if (error) fail(ErrorKind::io, "cannot read {}: {}", folder.string(), error.message());
  if (found.size() == 1 && found[0].filename().string().find("-of-") == std::string::npos) return found[0];
  if (!found.empty())
    fail(ErrorKind::not_found, "{} has safetensors shards but no {}", folder.string(), safetensors_index_name);
  if (pytorch) {
    fail(ErrorKind::unsupported, "{} has only PyTorch weights: save the model as safetensors", folder.string());
  }
  fail(ErrorKind::not_found, "{} has no weights: {} is missing", folder.string(), safetensors_name);
}

}  // namespace

Tensors open_safetensors(const fs::path& path) {
  Tensors tensors(path.string());
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    tensors.add(read_tensors(path));
  } else if (fs::exists(path / safetensors_name, ignored)) {
    tensors.add(read_tensors(path / safetensors_name));
  } else if (base::is_present(path / safetensors_index_name)) {
    add_shards(tensors, path / safetensors_index_name);
  } else {
    tensors.add(read_tensors(only_weights_in(path)));
  }
  return tensors;
}

std::vector<std::string> shard_names(const fs::path& index) { return shards_of(Json::load(index).at("weight_map")); }

bool stays_in_folder(std::string_view name) {
  if (std::any_of(name.begin(), name.end(), [](unsigned char byte) { return byte < 0x20 || byte == '\\'; })) {
    return false;
  }
  for (std::size_t start = 0; start <= name.size();) {
    const std::string_view step = name.substr(start, name.find('/', start) - start);
    if (!base::is_ordinary_name(step)) return false;
    start += step.size() + 1;
  }
  return true;
}

}  // namespace dunnock::formats
