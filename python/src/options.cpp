#include <algorithm>
#include <cstring>
#include <utility>

#include "binding.h"

namespace dunnock::python {
namespace {

template <class T, std::size_t Count>
T convert_word(nb::handle value, const char* name, const OptionWord<T> (&words)[Count]) {
  const auto given = convert<std::string>(value, name);
  std::string listed;
  for (const auto& [word, meaning] : words) {
    if (word == given) return meaning;
    listed.append(listed.empty() ? "one of '" : ", '").append(word) += "'";
  }
  reject(value, name, listed);
}

class PythonSampler final : public Sampler {
 public:
  explicit PythonSampler(nb::handle function) : function_(function) {}

  Token sample(std::span<float> logits, const Draw& draw) override {
    Token token = 0;
    locked([&] {
      // Copies, since Python may keep them.
      const nb::object picked = function_(nb::bytearray(logits.data(), logits.size_bytes()),
                                          nb::bytes(draw.history.data(), draw.history.size_bytes()), draw.prompt_size,
                                          draw.seed, draw.candidate, draw.position);
      token = convert<Token>(picked, "a sampler's token");
    });
    return token;
  }

 private:
  nb::handle function_;
};

class PythonState final : public ConstraintState {
 public:
  explicit PythonState(nb::object state) : state_(std::move(state)) {}

  ~PythonState() override {
    const Locked guard;
    state_.reset();
  }

  void allow(std::span<std::uint32_t> mask) override {
    locked([&] {
      const auto bits = nb::cast<nb::bytes>(state_.attr("mask")());
      std::memcpy(mask.data(), bits.data(), std::min(bits.size(), mask.size_bytes()));
    });
  }

  bool complete() override {
    bool result = false;
    locked([&] { result = nb::cast<bool>(state_.attr("complete")()); });
    return result;
  }

  void advance(Token token) override {
    locked([&] { state_.attr("advance")(token); });
  }

  std::unique_ptr<ConstraintState> clone() const override {
    std::unique_ptr<ConstraintState> copy;
    locked([&] { copy = std::make_unique<PythonState>(state_.attr("copy")()); });
    return copy;
  }

 private:
  nb::object state_;
};

class PythonConstraint final : public Constraint {
 public:
  explicit PythonConstraint(nb::handle start) : start_(start) {}

  std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& /*tokenizer*/) const override {
    std::unique_ptr<ConstraintState> state;
    locked([&] { state = std::make_unique<PythonState>(start_()); });
    return state;
  }

 private:
  nb::handle start_;
};

}  // namespace

void reject(nb::handle value, const char* name, const std::string& wanted) {
  // reprlib keeps a long list short. An array's own repr may have many lines.
  const nb::object words = nb::module_::import_("reprlib").attr("repr")(value).attr("split")();
  const auto shown = nb::cast<std::string>(nb::str(" ").attr("join")(words));
  throw Error(ErrorKind::invalid_argument,
              std::string(name) + " cannot be " + shown + (wanted.empty() ? "" : ": it must be " + wanted));
}

std::vector<Token> tokens_of(nb::handle ids) {
  std::vector<Token> tokens;
  for (const nb::handle id : ids) tokens.push_back(token_of(id));
  return tokens;
}

Input input_of(nb::handle text_or_ids) {
  if (nb::isinstance<nb::bytes>(text_or_ids)) return string_of(nb::borrow<nb::bytes>(text_or_ids));
  return tokens_of(text_or_ids);
}

std::vector<Lora> adapters_of(nb::handle pairs) {
  std::vector<Lora> adapters;
  for (const nb::handle pair : pairs) {
    adapters.push_back({string_of(nb::cast<nb::bytes>(pair[0])), convert<float>(pair[1], "an adapter's scale")});
  }
  return adapters;
}

LoadOptions load_options(const nb::dict& options) {
  const auto count = [&](const char* name) { return convert<std::size_t>(options[name], name); };
  return {.threads = count("threads"),
          .context = count("context"),
          .prefill_chunk = count("prefill_chunk"),
          .quantize = convert_word(options["quantize"], "quantize", quantize_words),
          .device = convert_word(options["device"], "device", device_words),
          .kv_budget = count("kv_budget"),
          .tokenizer = convert<bool>(options["tokenizer"], "tokenizer"),
          .lora = adapters_of(options["lora"]),
          .mmproj = string_of(nb::cast<nb::bytes>(options["mmproj"])),
          .kv_type = convert_word(options["kv_type"], "kv_type", kv_type_words),
          .importance = convert<std::string>(options["importance"], "importance")};
}

Options::Options(const nb::dict& values, nb::handle sampler, nb::handle constraint, nb::handle draft,
                 std::optional<std::string> source)
    : template_source(std::move(source)), referenced(nb::make_tuple(sampler, constraint, draft)) {
  if (!sampler.is_none()) decode.sampler = std::make_shared<PythonSampler>(sampler);
  if (!draft.is_none()) decode.draft = nb::cast<const Model*>(draft);
  if (nb::isinstance<Options>(constraint)) {
    decode.constraint = nb::cast<const Options&>(constraint).decode.constraint;
  } else if (!constraint.is_none()) {
    decode.constraint = std::make_shared<PythonConstraint>(constraint);
  }

  OptionReader reader(decode);
  reader.rename("choices", "choice");
  for (const auto& [key, json] : values) {
    const auto name = nb::cast<std::string>(key);
    reader.set(name, nb::cast<std::string>(json));
    if (decode.sampler && find_option(name)->group == OptionGroup::sampling) {
      throw Error(ErrorKind::invalid_argument, "a sampler replaces the filters, so " + name + " would have no effect");
    }
  }
  chat = reader.chat_options();
  decode = unlocked([&] { return reader.decode_options(); });
}

}  // namespace dunnock::python
