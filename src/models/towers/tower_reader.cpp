#include "models/towers/tower_reader.h"

#include <array>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/math.h"

namespace dunnock::models {
namespace {

using base::Json;

/// One number for each colour, or one for all.
std::array<float, 3> colours(const Json& value) {
  if (!value.is_array()) return {value.as<float>(), value.as<float>(), value.as<float>()};
  if (value.size() != 3) value.reject("must have three numbers");
  return {value.at(0).as<float>(), value.at(1).as<float>(), value.at(2).as<float>()};
}

std::array<float, 3> colours(const formats::GgufValue& value) {
  if (value.size() != 3) value.reject("must have three numbers");
  const std::vector<float> numbers = value.floats();
  return {numbers[0], numbers[1], numbers[2]};
}

/// By Pillow's number.
media::Filter filter_of(const Json& value) {
  constexpr std::array filters = {media::Filter::lanczos, media::Filter::bilinear, media::Filter::bicubic};
  const auto number = value.as_int();
  if (number < 1 || number > 3) {
    value.reject("is not supported (known: 1 for Lanczos, 2 for bilinear, 3 for bicubic)", ErrorKind::unsupported);
  }
  return filters[static_cast<std::size_t>(number - 1)];
}

/// The settings of a folder's processor for one kind of media. Throws if it has none.
Json read_processor(const Checkpoint& folder, MediaKind kind) {
  if (const auto all = Json::load_if_present(folder.path() / "processor_config.json")) {
    if (auto own = all->get(kind == MediaKind::image ? "image_processor" : "feature_extractor")) return *own;
    if (auto own = all->get("audio_processor"); own && kind == MediaKind::audio) return *own;
  }
  if (auto own = Json::load_if_present(folder.path() / "preprocessor_config.json")) return *own;
  fail(ErrorKind::not_found, "{} has neither preprocessor_config.json nor the same settings in processor_config.json",
       folder.path().string());
}

}  // namespace

TowerReader::TowerReader(const Checkpoint& files, MediaKind kind, TextModel text)
    : Reader(files, fmt::format("clip.{}", tower_word(kind)), 0),
      text_(std::move(text)),
      model_config_(is_gguf() ? Json::parse("{}") : files.config()),
      processor_(is_gguf() ? Json::parse("{}") : read_processor(files, kind)) {
  if (!is_gguf()) use_config(model_config_.at(fmt::format("{}_config", tower_word(kind))));
  accept({.gguf = "projector_type"});
}

media::PictureSettings TowerReader::pictures(media::PictureSettings settings) {
  const bool normalizes = processor_.get("do_normalize", settings.mean != std::array<float, 3>{});
  settings.patch_size = size(patch_name);
  for (const char* key : {"do_center_crop", "do_pan_and_scan"}) {
    if (processor_.get(key, false)) processor_.at(key).reject("is set, which is not supported", ErrorKind::unsupported);
  }
  if (!processor_.get("do_resize", true) && !std::holds_alternative<media::FitTiles>(settings.fit)) {
    processor_.at("do_resize").reject("is false, which is not supported", ErrorKind::unsupported);
  }
  if (processor_.get("patch_size", settings.patch_size) != settings.patch_size) {
    processor_.at("patch_size").reject("differs from that of config.json");
  }
  if (const auto filter = processor_.get("resample")) settings.filter = filter_of(*filter);
  settings.rescale = processor_.get("do_rescale", true) ? processor_.get("rescale_factor", settings.rescale) : 1;
  for (const auto& [key, values] : {std::pair{"image_mean", &settings.mean}, {"image_std", &settings.deviation}}) {
    if (const auto stated = processor_.get(key)) *values = colours(*stated);
    if (const auto* stated = metadata(key)) *values = colours(*stated);
  }
  if (!normalizes && !is_gguf()) {
    settings.mean = {0, 0, 0};
    settings.deviation = {1, 1, 1};
  }
  return settings;
}

Linear TowerReader::clipped(const Name& name, std::size_t outputs, std::size_t inputs) {
  Linear result = {.weight = matrix(name / Name{"linear.weight", "weight"}, outputs, inputs)};
  if (!flag({"use_clipped_linears"}, has_tensor(name / "input_min"))) return result;
  const auto bounds = [&](const char* lowest, const char* highest) {
    const Bounds read = {vector(name / lowest, 1)[0], vector(name / highest, 1)[0]};
    if (read.lowest <= read.highest) return read;
    fail(ErrorKind::bad_file, "the bounds of {} are NaN or in the wrong order", is_gguf() ? name.gguf : name.hf);
  };
  result.input_bounds = bounds("input_min", "input_max");
  result.output_bounds = bounds("output_min", "output_max");
  return result;
}

FeedForward TowerReader::plain_network(const Name& at, const char* up, const char* down, std::size_t width) {
  require_activation(*this, "hidden_act", Activation::gelu_tanh);
  Name first = at / Name{up, "ffn_up"};
  Name second = at / Name{down, "ffn_down"};
  // Until May 2025, llama.cpp's converter swapped the two names. It may also state a size that the tensors lack.
  if (is_gguf() && rows(first / "weight") == width && rows(second / "weight") != width) std::swap(first, second);
  accept(hidden_name);
  const std::size_t hidden = is_gguf() ? rows(first / "weight") : size(hidden_name);
  return {.up = linear(first, hidden, width, {.bias = true}),
          .down = linear(second, width, hidden, {.bias = true}),
          .activation = Activation::gelu_tanh};
}

Rope read_axial_rope(TowerReader& reader, std::size_t head_width, double usual_base, std::uint8_t first,
                     std::uint8_t second) {
  if (head_width % 4 != 0) reader.reject(heads_name, "gives heads whose width is no multiple of 4");
  double theta = usual_base;
  const Json parameters = reader.config("rope_parameters").value_or(Json::parse("{}"));
  for (const auto& [key, value] : parameters.members()) {
    if (key == "rope_theta") {
      theta = value.as_double();
      if (!std::isfinite(theta) || theta < 1) value.reject("must be a finite number of 1 or more");
    } else if (key != "rope_type" || (value.as_string() != "default" && value.as_string() != "axial")) {
      value.reject("is not supported in a tower", ErrorKind::unsupported);
    }
  }
  Rope rope;
  const std::size_t pairs = head_width / 4;
  for (const std::uint8_t axis : {first, second}) {
    for (std::size_t pair = 0; pair < pairs; ++pair) {
      const double exponent = -static_cast<double>(pair) / static_cast<double>(pairs);
      rope.frequencies.push_back(static_cast<float>(base::pow(theta, exponent)));
      rope.axes.push_back(axis);
    }
  }
  return rope;
}

decltype(TowerSetup::write) between(std::string open, std::string close) {
  return [open = std::move(open), close = std::move(close)](const std::string& view, const media::PictureLayout&) {
    return open + view + close;
  };
}

}  // namespace dunnock::models
