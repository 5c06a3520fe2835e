#include "formats/gguf.h"

#include <algorithm>
#include <bit>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/memory.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "formats/gguf_cursor.h"

namespace dunnock::formats {
namespace {

constexpr std::uint64_t max_entries = 1 << 16;
// The format's own limits.
constexpr std::size_t max_key_bytes = 65535;
constexpr std::size_t max_name_bytes = 64;

void read_signature(const base::InputFile& file, GgufCursor& in) {
  const std::string name = file.path().string();
  base::reject_placeholder(file.text(0, 4096), name);
  const std::string_view magic = in.take(gguf_magic.size());
  if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg") {
    fail(ErrorKind::unsupported, "{} is in the old GGML format, which GGUF has replaced", name);
  }
  if (magic != gguf_magic) {
    const bool is_part = file.path().extension() == ".safetensors" || file.path().extension() == ".json";
    fail(ErrorKind::bad_file, "{} is not a GGUF file{}", name,
         is_part ? ": for a Hugging Face model, name its folder" : "");
  }
  const auto version = in.read<std::uint32_t>();
  if (version == 2U << 24 || version == 3U << 24) {
    fail(ErrorKind::unsupported, "{} is a big-endian GGUF file, and only little-endian ones are supported", name);
  }
  if (version != 2 && version != 3) {
    fail(ErrorKind::unsupported, "{} has GGUF version {}, and only 2 and 3 are supported", name, version);
  }
}

std::size_t read_count(GgufCursor& in, std::uint64_t limit, std::string_view what) {
  const auto count = in.read<std::uint64_t>();
  if (count > limit) in.reject(fmt::format("{} {} are more than the limit of {}", count, what, limit));
  return count;
}

std::string read_name(GgufCursor& in, std::size_t limit, std::string_view what) {
  const auto size = in.read<std::uint64_t>();
  if (size > 0 && size <= limit) return std::string(in.take(size));
  in.skip_bytes(size);
  in.reject(fmt::format("{} before byte {} has {} bytes, but must have 1 to {}", what, in.offset(), size, limit));
}

/// The offset counts from the start of the data, which follows the last listing.
Tensor read_listing(GgufCursor& in, std::size_t alignment) {
  Tensor tensor;
  tensor.name = read_name(in, max_name_bytes, "a tensor's name");
  const auto check = [&](bool good, std::string_view problem) {
    if (!good) in.reject(fmt::format("tensor {} {}", base::printable(tensor.name), problem));
  };

  const auto dimensions = in.read<std::uint32_t>();
  check(dimensions <= gguf_max_dimensions, "has too many dimensions");
  for (std::size_t i = 0; i < dimensions; ++i) tensor.shape.insert(tensor.shape.begin(), in.read<std::uint64_t>());
  check(count_values(tensor.shape).has_value(), "is impossibly large");

  const auto number = in.read<std::uint32_t>();
  tensor.type_name = fmt::format("number {}", number);
  if (const TypeInfo* info = gguf_type_info(number)) {
    tensor.type_name = info->name;
    tensor.type = tensor_type_named(info->name);
    const std::size_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
    check(columns % info->block_values == 0, "has rows that are not whole blocks of its type");
    tensor.bytes = tensor.values() / info->block_values * info->block_bytes;
  }

  tensor.offset = in.read<std::uint64_t>();
  check(tensor.offset % alignment == 0, "is not aligned");
  check(tensor.offset < SIZE_MAX / 2, "has an impossible offset");
  return tensor;
}

std::vector<Tensor> read_tensors(const std::shared_ptr<const base::InputFile>& file, GgufCursor& in, std::size_t count,
                                 std::size_t alignment, bool has_data) {
  if (count == 0) return {};  // A vocabulary alone need not be padded.
  std::vector<Tensor> tensors;
  std::size_t data_size = 0;
  while (tensors.size() < count) {
    const Tensor& tensor = tensors.emplace_back(read_listing(in, alignment));
    data_size = std::max(data_size, tensor.offset + tensor.bytes);
  }
  const std::size_t start = base::round_up(in.offset(), alignment);
  if (has_data) require_size(*file, start + data_size);

  for (Tensor& tensor : tensors) {
    tensor.file = file;
    tensor.offset += start;
  }
  return tensors;
}

std::string as_stored(std::uint64_t number) { return {reinterpret_cast<const char*>(&number), sizeof(number)}; }

}  // namespace

Gguf::Gguf(const std::filesystem::path& path, Parts parts) {
  read_part(std::make_shared<const base::InputFile>(path));
  const auto count = get<std::uint16_t>("split.count", 1);
  if (count <= 1) return;
  const bool is_first = get<std::uint16_t>("split.no", 0) == 0;
  if (is_first && parts == Parts::first) return;

  const auto names = gguf_part_names(path.filename().string());
  if (names.size() != count) {
    fail(ErrorKind::bad_file, "{} is one of {} parts, so its name must be like NAME-00001-of-{:05}.gguf", path.string(),
         count, count);
  }
  for (std::size_t number = 0; number < (parts == Parts::all ? count : 1U); ++number) {
    Gguf part;
    part.read_part(std::make_shared<const base::InputFile>(path.parent_path() / names[number]));
    if (part.get("split.no", -1) != static_cast<int>(number) || part.get("split.count", 1) != count) {
      fail(ErrorKind::bad_file, "{} is not part {} of {}", part.path().string(), number + 1, count);
    }
    if (number == 0) {
      *this = std::move(part);
    } else {
      tensors_.add(part.tensors_.all());
    }
  }
  const std::size_t found = tensors_.all().size();
  if (const auto stated = get("split.tensors.count", found); parts == Parts::all && stated != found) {
    fail(ErrorKind::bad_file, "the parts of {} should have {} tensors, but have {}", path.string(), stated, found);
  }
}

Gguf::Gguf(std::shared_ptr<const base::InputFile> file) {
  read_part(std::move(file));
  if (const auto count = get<std::uint16_t>("split.count", 1); count > 1) {
    fail(ErrorKind::unsupported, "{} is one of {} parts, and a split model loads only from its path", path().string(),
         count);
  }
}

Gguf Gguf::header(std::shared_ptr<const base::InputFile> file) {
  Gguf header;
  header.read_part(std::move(file), /*has_data=*/false);
  return header;
}

void Gguf::read_part(std::shared_ptr<const base::InputFile> file, bool has_data) {
  file_ = std::move(file);
  GgufCursor in(*file_);
  read_signature(*file_, in);
  const std::size_t tensor_count = read_count(in, Tensors::max_count, "tensors");
  const std::size_t entry_count = read_count(in, max_entries, "metadata entries");
  while (metadata_.size() < entry_count) {
    const std::string_view key = texts_->emplace_back(read_name(in, max_key_bytes, "a key"));
    const GgufType type = in.type();
    if (!index_.emplace(key, metadata_.size()).second) {
      in.reject(fmt::format("the key \"{}\" appears twice", base::printable(key)));
    }
    metadata_.emplace_back(*file_, key, type, texts_->emplace_back(in.copy_value(type)));
  }

  const auto alignment = get<std::uint32_t>("general.alignment", gguf_alignment);
  // The specification asks for a multiple of 8, and llama.cpp for a power of two.
  if ((alignment == 0 || alignment % 8 != 0) && !std::has_single_bit(alignment)) {
    in.reject(fmt::format("general.alignment is {}", alignment));
  }
  tensors_ = Tensors(path().string());
  tensors_.add(read_tensors(file_, in, tensor_count, alignment, has_data));
}

const std::filesystem::path& Gguf::path() const { return file_->path(); }

const GgufValue* Gguf::find(std::string_view key) const {
  const auto entry = index_.find(key);
  return entry == index_.end() ? nullptr : &metadata_[entry->second];
}

const GgufValue& Gguf::at(std::string_view key) const {
  if (const GgufValue* value = find(key)) return *value;
  fail(ErrorKind::bad_file, "{}: {} is missing", path().string(), base::printable(key));
}

void Gguf::put(std::string_view key, GgufType type, std::string bytes) {
  erase(key);
  const std::string_view kept = texts_->emplace_back(key);
  index_.emplace(kept, metadata_.size());
  metadata_.emplace_back(*file_, kept, type, texts_->emplace_back(std::move(bytes)));
}

void Gguf::set(std::string_view key, std::string_view text) {
  put(key, GgufType::string, as_stored(text.size()).append(text));
}

void Gguf::set(std::string_view key, std::uint64_t number) { put(key, GgufType::u64, as_stored(number)); }

void Gguf::erase(std::string_view key) {
  const auto entry = index_.find(key);
  if (entry == index_.end()) return;
  const std::size_t place = entry->second;
  index_.erase(entry);
  metadata_[place] = metadata_.back();
  metadata_.pop_back();
  if (place < metadata_.size()) index_[metadata_[place].key()] = place;
}

void Gguf::rename_key(std::string_view from, std::string_view to) {
  const GgufValue* value = find(from);
  if (value != nullptr && !contains(to)) put(to, value->type(), std::string(value->bytes()));
  erase(from);
}

void Gguf::rename_tensors(std::string_view from, std::string_view to) {
  Tensors renamed(path().string());
  for (Tensor tensor : tensors_.all()) {
    const std::size_t start = tensor.name.starts_with("blk.") ? tensor.name.find('.', 4) + 1 : 0;
    if (std::string_view(tensor.name).substr(start) == from) tensor.name.replace(start, from.size(), to);
    renamed.add({std::move(tensor)});
  }
  tensors_ = std::move(renamed);
}

std::vector<std::string> gguf_part_names(std::string_view name) {
  constexpr std::size_t suffix_size = std::string_view("-00001-of-00002.gguf").size();
  if (name.size() < suffix_size) return {std::string(name)};
  const std::string_view stem = name.substr(0, name.size() - suffix_size);
  const std::string_view suffix = name.substr(stem.size());
  const std::size_t own = base::parse_integer<std::size_t>(suffix.substr(1, 5)).value_or(0);
  const std::size_t count = base::parse_integer<std::size_t>(suffix.substr(10, 5)).value_or(0);
  if (suffix[0] != '-' || suffix.substr(6, 4) != "-of-" || suffix[15] != '.' || own == 0 || own > count) {
    return {std::string(name)};
  }
  std::vector<std::string> names;
  for (std::size_t part = 1; part <= count; ++part)
    names.push_back(fmt::format("{}-{:05}{}", stem, part, suffix.substr(6)));
  return names;
}

}  // namespace dunnock::formats
