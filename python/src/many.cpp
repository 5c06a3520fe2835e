// Decisions, and the calls that take a list of inputs.

#include <chrono>
#include <utility>

#include "binding.h"

namespace dunnock::python {
namespace {

using namespace nb::literals;
using Texts = std::vector<std::string>;

/// Its progress lets Ctrl-C end the call, and tells `function`, which may be None, of each change.
ManyOptions many_options(nb::handle parallel, nb::handle function) {
  using Clock = std::chrono::steady_clock;
  const auto progress = [function, told = std::size_t{0}, due = Clock::now()](std::size_t done,
                                                                              std::size_t total) mutable {
    const bool changed = !function.is_none() && std::exchange(told, done) != done;
    // Beside a busy Python thread it takes 5 ms to get the GIL.
    if (!changed && !pending_interrupt && Clock::now() < due) return;
    locked([&] {
      if (changed) function(done, total);
    });
    due = Clock::now() + std::chrono::milliseconds(50);
  };
  ManyOptions options = {.progress = progress};
  if (!parallel.is_none()) options.parallel = convert<std::size_t>(parallel, "parallel");
  return options;
}

/// With one, an error need not say which.
std::vector<std::vector<Message>> read_conversations(const Texts& texts) {
  std::vector<std::vector<Message>> conversations;
  try {
    for (const std::string& text : texts) conversations.push_back(messages_from_json(text));
  } catch (const Error& error) {
    if (texts.size() == 1) throw;
    throw Error(error.kind(), "conversation " + std::to_string(conversations.size()) + ": " + error.what());
  }
  return conversations;
}

template <class Result>
nb::list to_list(const std::vector<Result>& results) {
  nb::list list;
  for (const Result& result : results) list.append(to_python(result));
  return list;
}

nb::list generate_all(const Model& model, const nb::list& prompts, const Options& options, nb::handle parallel,
                      nb::handle progress) {
  std::vector<Input> inputs;
  for (const nb::handle prompt : prompts) inputs.push_back(input_of(prompt));
  const ManyOptions many = many_options(parallel, progress);
  return to_list(unlocked([&] { return generate_many(model, inputs, options.decode, many); }));
}

nb::list chat_all(const Model& model, const Texts& conversations, const Options& options, nb::handle parallel,
                  nb::handle progress) {
  const ManyOptions many = many_options(parallel, progress);
  return to_list(unlocked([&] {
    return chat_many(model, options.template_for(model), read_conversations(conversations), options.chat,
                     options.decode, many);
  }));
}

Decider make_decider(const Model& model, const nb::list& choices, const Options& options) {
  Texts texts;
  for (const nb::handle choice : choices) texts.push_back(string_of(nb::cast<nb::bytes>(choice)));
  return unlocked([&] { return Decider(model, options.template_for(model), texts, options.chat); });
}

std::string decide_one(const Decider& decider, const std::string& messages) {
  const Progress check_signals = [](std::size_t /*done*/, std::size_t /*total*/) { locked([] {}); };
  return unlocked([&] { return decision_to_json(decider.decide(messages_from_json(messages), check_signals)); });
}

Texts decide_all(const Model& model, const Decider& decider, const Texts& conversations, nb::handle parallel,
                 nb::handle progress) {
  const ManyOptions many = many_options(parallel, progress);
  return unlocked([&] {
    Texts decisions;
    for (const Decision& decision : decide_many(model, decider, read_conversations(conversations), many)) {
      decisions.push_back(decision_to_json(decision));
    }
    return decisions;
  });
}

}  // namespace

void bind_many(nb::module_& module) {
  nb::class_<Decider>(module, "Decider").def("decide", &decide_one);
  module.def("decider", &make_decider);
  module.def("decide_many", &decide_all, "model"_a, "decider"_a, "conversations"_a, "parallel"_a.none(),
             "progress"_a.none());
  module.def("generate_many", &generate_all, "model"_a, "prompts"_a, "options"_a, "parallel"_a.none(),
             "progress"_a.none());
  module.def("chat_many", &chat_all, "model"_a, "conversations"_a, "options"_a, "parallel"_a.none(),
             "progress"_a.none());
}

}  // namespace dunnock::python
