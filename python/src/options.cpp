#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <utility>

#include "binding.h"

namespace dunnock::python {
namespace {

/// Null where the option is absent or None.
nb::handle find(const nb::dict& options, const char* name) {
  const nb::handle value = PyDict_GetItemString(options.ptr(), name);
  return value.is_valid() && !value.is_none() ? value : nb::handle();
}

template <class T>
void read(const nb::dict& options, const char* name, T& field) {
  if (const nb::handle value = find(options, name); value.is_valid()) field = convert<T>(value, name);
}

/// Reads a word of `words`, which are in the order of the enum.
template <class Enum>
void read(const nb::dict& options, const char* name, Enum& field, std::initializer_list<std::string_view> words) {
  const nb::handle value = find(options, name);
  if (!value.is_valid()) return;
  const auto word = convert<std::string>(value, name);
  const auto* found = std::find(words.begin(), words.end(), word);
  if (found == words.end()) {
    std::string message = std::string(name) + " must be one of";
    for (const std::string_view known : words) message.append(" '").append(known).append("',");
    throw Error(ErrorKind::invalid_argument, message + " not " + nb::repr(value).c_str());
  }
  field = static_cast<Enum>(found - words.begin());
}

/// SamplingOptions and DecodeOptions name these alike.
template <class Options>
void read_filters(const nb::dict& options, Options& result) {
  read(options, "logit_bias", result.logit_bias);
  read(options, "repetition_penalty", result.repetition_penalty);
  read(options, "presence_penalty", result.presence_penalty);
  read(options, "frequency_penalty", result.frequency_penalty);
  read(options, "no_repeat_ngram", result.no_repeat_ngram);
  read(options, "temperature", result.temperature);
  read(options, "top_k", result.top_k);
  read(options, "top_p", result.top_p);
  read(options, "min_p", result.min_p);
}

class PythonSampler final : public Sampler {
 public:
  explicit PythonSampler(nb::handle function) : function_(function) {}

  Token sample(std::span<float> logits, const Draw& draw) override {
    const nb::gil_scoped_acquire gil;
    // Copies, since Python may keep them.
    const nb::object token = function_(nb::bytearray(logits.data(), logits.size_bytes()),
                                       nb::bytes(draw.history.data(), draw.history.size_bytes()), draw.prompt_size,
                                       draw.seed, draw.candidate, draw.position);
    return convert<Token>(token, "a sampler's token");
  }

 private:
  nb::handle function_;
};

class PythonState final : public ConstraintState {
 public:
  explicit PythonState(nb::object state) : state_(std::move(state)) {}

  ~PythonState() override {
    const nb::gil_scoped_acquire gil;
    state_.reset();
  }

  void allow(std::span<std::uint32_t> mask) override {
    const nb::gil_scoped_acquire gil;
    const auto bits = nb::cast<nb::bytes>(state_.attr("mask")());
    std::memcpy(mask.data(), bits.data(), std::min(bits.size(), mask.size_bytes()));
  }

  bool complete() override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(state_.attr("complete")());
  }

  void advance(Token token) override {
    const nb::gil_scoped_acquire gil;
    state_.attr("advance")(token);
  }

  std::unique_ptr<ConstraintState> clone() const override {
    const nb::gil_scoped_acquire gil;
    return std::make_unique<PythonState>(state_.attr("copy")());
  }

 private:
  nb::object state_;
};

class PythonConstraint final : public Constraint {
 public:
  explicit PythonConstraint(nb::handle start) : start_(start) {}

  std::unique_ptr<ConstraintState> start(const std::shared_ptr<const Tokenizer>& /*tokenizer*/) const override {
    const nb::gil_scoped_acquire gil;
    return std::make_unique<PythonState>(start_());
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

LoadOptions load_options(const nb::dict& options) {
  LoadOptions result;
  read(options, "threads", result.threads);
  read(options, "context", result.context);
  read(options, "prefill_chunk", result.prefill_chunk);
  read(options, "quantize", result.quantize, {"none", "q8_0", "q4_0"});
  read(options, "device", result.device, {"cpu", "cuda"});
  read(options, "kv_budget", result.kv_budget);
  read(options, "tokenizer", result.tokenizer);
  return result;
}

SamplingOptions sampling_options(const nb::dict& options) {
  SamplingOptions result;
  read_filters(options, result);
  return result;
}

DecodeOptions decode_options(const nb::dict& options, const Flag& flag) {
  DecodeOptions result{.cancel = &flag.cancelled};
  read_filters(options, result);
  read(options, "max_tokens", result.max_tokens);
  read(options, "n", result.candidates);
  read(options, "seed", result.seed);
  read(options, "stop", result.stop);
  read(options, "stop_tokens", result.stop_tokens);
  read(options, "ignore_stops", result.ignore_stops);
  read(options, "logprobs", result.logprobs);
  read(options, "top_logprobs", result.top_logprobs);
  read(options, "speculate", result.speculate, {"off", "lookup"});
  if (const nb::handle sampler = find(options, "sampler"); sampler.is_valid()) {
    result.sampler = std::make_shared<PythonSampler>(sampler);
  }
  if (const nb::handle constraint = find(options, "constraint"); constraint.is_valid()) {
    if (nb::isinstance<ConstraintHandle>(constraint)) {
      result.constraint = nb::cast<const ConstraintHandle&>(constraint).constraint;
    } else {
      result.constraint = std::make_shared<PythonConstraint>(constraint);
    }
  }
  if (const nb::handle draft = find(options, "draft"); draft.is_valid()) result.draft = nb::cast<const Model*>(draft);
  return result;
}

ChatOptions chat_options(const nb::dict& options) {
  ChatOptions result;
  std::string tools = "[]";
  read(options, "tools", tools);
  result.tools = tools_from_json(tools);
  read(options, "tool_choice", result.tool_choice, {"auto", "none", "required"});
  read(options, "required_tool", result.required_tool);
  read(options, "thinking", result.thinking);
  read(options, "thinking_budget", result.thinking_budget);
  read(options, "variables", result.variables);
  return result;
}

}  // namespace dunnock::python
