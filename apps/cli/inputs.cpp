#include "inputs.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/fail.h"
#include "base/isa.h"
#include "base/os/terminal.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "interrupt.h"
#include "terminal.h"

namespace dunnock::cli {
namespace {

struct Download {
  std::string file;
  std::optional<ProgressBar> bar;
  bool announced = false;

  void show(std::string_view name, std::uint64_t done, std::uint64_t total) {
    if (!bar || name != file) {
      file = name;
      bar.emplace(name.empty() ? "Waiting for the Hub" : base::printable(name), ProgressBar::Unit::bytes);
      announced = base::is_terminal(base::Stream::error);
    }
    if (!announced && done < total) {
      note_line("Downloading " + base::printable(name) + " (" + format_bytes(total) + ")");
      announced = true;
    }
    bar->update(done, total);
  }
};

}  // namespace

std::string read_text(const TextFlags& flags) {
  return flags.file ? base::read_text_file(*flags.file) : flags.text.value_or("");
}

std::string read_piped_text(const TextFlags& flags) {
  if (flags.file || flags.no_stdin || !(base::input_is_pipe() || base::input_is_file())) return {};
  const auto on_wait = [&] {
    note_line(flags.text ? "Waiting for the end of standard input. --no-stdin leaves it unread."
                         : "Waiting for the end of standard input.");
  };
  return base::decode_text(base::read_file("-", base::max_text_file_bytes, on_wait), "standard input");
}

std::string read_question(const TextFlags& flags) {
  std::string question = read_text(flags);
  std::string piped = read_piped_text(flags);
  if (piped.empty()) return question;
  if (question.empty() || question == "-") return piped;
  piped.erase(piped.find_last_not_of('\n') + 1);
  return piped.empty() ? question : piped + "\n\n" + question;
}

bool is_inline_document(const std::string& value) {
  // YAML and curly quotes count, so that the error names them and not a missing file.
  constexpr std::array signs = {"{", "::=", ": ", "\n", "\u201C", "\u2018"};
  const auto has = [&](const char* sign) { return value.find(sign) != std::string::npos; };
  std::error_code too_long;
  return (value.starts_with('[') || std::ranges::any_of(signs, has)) && !std::filesystem::exists(value, too_long);
}

std::string read_document(const std::string& value) {
  return is_inline_document(value) ? base::decode_text(value, "the argument") : base::read_text_file(value);
}

std::vector<Message> read_messages(const std::string& path) {
  const std::string json = read_document(path);
  try {
    return messages_from_json(json);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", path == "-" ? "standard input" : base::printable(path, 1000), error.what());
  }
}

DownloadProgress show_downloads() {
  return [download = std::make_shared<Download>()](std::string_view file, std::uint64_t done, std::uint64_t total) {
    download->show(file, done, total);
  };
}

void note_if_slow(const Model& model) {
  const ExecutorInfo& info = model.info();
  static std::atomic<bool> told = false;
  if (info.isa == "scalar" && base::supported_isas().size() == 1 && !told.exchange(true)) {
    note_line(
        "No vector kernels of this build fit the processor, so the scalar kernels run, which are about 50 times "
        "slower. They need AVX2 or 64-bit Arm. In a virtual machine, pass the host's processor through.");
  }
  if (info.unfit_bytes == 0) return;
  note_line("The memory has room for " + format_bytes(info.all_weight_bytes - info.unfit_bytes) + " of the weights' " +
            format_bytes(info.all_weight_bytes) +
            ". The rest is read from the file whenever it is used, which is slower.");
}

Model load_model(const ModelFlags& flags) {
  LoadOptions options = flags.load;
  options.progress = show_downloads();
  Model model = Model::load(flags.source, options);
  note_if_slow(model);
  return model;
}

Decoding prepare_decoding(const GenerationFlags& flags, const ModelFlags& model) {
  Decoding decoding{.options = flags.options.decode_options()};
  decoding.options.cancel = cancel_flag();
  if (flags.draft) {
    ModelFlags draft = {.source = *flags.draft, .load = model.load};
    draft.load.lora.clear();
    draft.load.mmproj.clear();
    decoding.draft = std::make_shared<const Model>(load_model(draft));
    decoding.options.draft = decoding.draft.get();
  }
  return decoding;
}

std::optional<std::string> read_template(const TemplateFlags& flags) {
  if (!flags.template_file) return std::nullopt;
  return read_document(*flags.template_file);
}

}  // namespace dunnock::cli
