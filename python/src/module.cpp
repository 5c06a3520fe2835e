#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <utility>

#include "binding.h"

namespace dunnock::python {
namespace {

using namespace nb::literals;

struct TokenizerHandle {
  std::shared_ptr<const Tokenizer> tokenizer;
};

const char* class_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
      return "InvalidArgumentError";
    case ErrorKind::context_overflow:
      return "ContextOverflowError";
    case ErrorKind::not_found:
      return "NotFoundError";
    case ErrorKind::bad_file:
      return "BadFileError";
    case ErrorKind::unsupported:
      return "UnsupportedError";
    case ErrorKind::io:
      return "TransferError";
    case ErrorKind::out_of_memory:
      return "OutOfMemoryError";
    case ErrorKind::bad_output:
      return "BadOutputError";
    case ErrorKind::cancelled:
      return "CancelledError";
  }
  return "Error";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("dunnock.errors").attr(class_name(error.kind()));
    PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
  }
}

/// Empty for None, so that a blocking call does not take the GIL for each piece.
template <class Part>
std::function<void(const Part&)> piece_callback(nb::handle function) {
  if (function.is_none()) return {};
  return [function](const Part& piece) {
    const nb::gil_scoped_acquire gil;
    function(to_python(piece));
  };
}

void bind_tokenizer(nb::module_& module) {
  const auto is_control = [](const TokenizerHandle& self, nb::handle id) {
    return self.tokenizer->is_control(token_of(id));
  };
  const auto piece = [](const TokenizerHandle& self, nb::handle id) {
    return to_python(self.tokenizer->piece(token_of(id)));
  };
  nb::class_<TokenizerHandle>(module, "Tokenizer")
      .def("size", [](const TokenizerHandle& self) { return self.tokenizer->size(); })
      .def("begin_token", [](const TokenizerHandle& self) { return self.tokenizer->special().begin; })
      .def("is_control", is_control, "token"_a.none())
      .def("piece", piece, "token"_a.none())
      .def("bytes", [](const TokenizerHandle& self, Token token) {
        const std::string_view bytes = self.tokenizer->bytes(token);
        return nb::bytes(bytes.data(), bytes.size());
      });
}

Model load(const nb::bytes& source, const nb::dict& options, nb::handle progress) {
  const std::string name = string_of(source);
  LoadOptions load = load_options(options);
  load.progress = [progress](std::string_view file, std::uint64_t done, std::uint64_t total) {
    const nb::gil_scoped_acquire gil;
    progress(to_python(file), done, total);
  };
  return unlocked([&] { return Model::load(name, load); });
}

std::vector<Token> tokenize(const Model& model, const nb::bytes& bytes, bool control_tokens, bool at_start,
                            bool prompt) {
  const std::string text = string_of(bytes);
  const EncodeOptions options{.control_tokens = control_tokens, .at_start = at_start};
  return unlocked([&] { return prompt ? model.tokenize_prompt(text, options) : model.tokenize(text, options); });
}

nb::tuple perplexity(const Model& model, nb::handle ids, nb::handle window, nb::handle progress, const Flag& flag) {
  const std::vector<Token> tokens = tokens_of(ids);
  const PerplexityOptions options{convert<std::size_t>(window, "window"), callback(progress), &flag.cancelled};
  const Perplexity result = unlocked([&] { return model.perplexity(tokens, options); });
  return nb::make_tuple(result.perplexity, result.tokens);
}

nb::str render_chat(const Model& model, const std::string& messages, const nb::dict& options,
                    const std::optional<std::string>& source, bool open_reply) {
  const ChatOptions chat = chat_options(options);
  return to_python(unlocked([&] {
    const ChatTemplate chosen =
        source ? ChatTemplate(*source, model.chat_sources().special_tokens) : chat_template(model, !chat.tools.empty());
    return chosen.apply(messages_from_json(messages), chat, open_reply).text;
  }));
}

SessionOptions session_options(nb::handle context) { return {.context = convert<std::size_t>(context, "context")}; }

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("describe", [](const Model& self) { return to_python(self); })
      .def("kv_bytes", &Model::kv_bytes)
      .def(
          "tokenizer",
          [](const Model& self) { return self.tokenizer() ? nb::cast(TokenizerHandle{self.tokenizer()}) : nb::none(); })
      .def("tokenize", &tokenize)
      .def("detokenize", [](const Model& self, nb::handle ids) { return to_python(self.detokenize(tokens_of(ids))); })
      .def("perplexity", &perplexity)
      .def("render_chat", &render_chat, "messages"_a, "options"_a, "template"_a.none(), "open_reply"_a)
      .def("session", [](const Model& self, nb::handle context) { return self.session(session_options(context)); })
      .def("load_session",
           [](const Model& self, const nb::bytes& file, nb::handle context) {
             const std::string path = string_of(file);
             const SessionOptions options = session_options(context);
             return unlocked([&] { return self.load_session(path, options); });
           })
      // A model that is never freed keeps a forked child from joining threads that it does not have.
      .def("keep_forever", [](nb::pointer_and_handle<Model> self) { self.h.inc_ref(); });
  module.def("load", &load);
}

void prefill(Session& session, nb::handle text_or_ids, bool control_tokens, nb::handle progress, const Flag& flag) {
  const Input input = input_of(text_or_ids);
  const PrefillOptions options{control_tokens, callback(progress), &flag.cancelled};
  unlocked([&] { std::visit([&](const auto& given) { session.prefill(given, options); }, input); });
}

nb::dict decode(Session& session, const nb::dict& options, nb::handle on_piece, const Flag& flag) {
  const DecodeOptions decode = decode_options(options, flag);
  const PieceCallback sink = piece_callback<Piece>(on_piece);
  return to_python(unlocked([&] { return session.decode(decode, sink); }));
}

nb::list score(const Session& session, const nb::list& targets, nb::handle temperature, bool control_tokens,
               nb::handle progress, const Flag& flag) {
  std::vector<Input> inputs;
  for (const nb::handle target : targets) inputs.push_back(input_of(target));
  const ScoreOptions options{convert<float>(temperature, "temperature"), control_tokens, callback(progress),
                             &flag.cancelled};
  nb::list scores;
  for (const Score& one : unlocked([&] { return session.score(inputs, options); })) scores.append(to_python(one));
  return scores;
}

void choose(Session& session, nb::handle index) { session.choose(convert<std::size_t>(index, "the candidate")); }

void rewind(Session& session, nb::handle position) { session.rewind(convert<std::size_t>(position, "the position")); }

void bind_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def("prefill", &prefill)
      .def("decode", &decode, "options"_a, "on_piece"_a.none(), "flag"_a)
      .def("score", &score, "targets"_a, "temperature"_a.none(), "control_tokens"_a, "progress"_a, "flag"_a)
      .def("position", &Session::position)
      .def("tokens", &Session::tokens)
      .def("context_limit", &Session::context_limit)
      .def("fork", &Session::fork)
      .def("choose", &choose, "candidate"_a.none())
      .def("rewind", &rewind, "position"_a.none())
      .def("save", [](const Session& self, const nb::bytes& file) {
        const std::string path = string_of(file);
        unlocked([&] { self.save(path); });
      });
}

nb::dict reply(Conversation& conversation, const std::string& messages, const nb::dict& options, nb::handle on_piece,
               const Flag& flag) {
  const DecodeOptions decode = decode_options(options, flag);
  const ReplyCallback sink = piece_callback<ReplyPiece>(on_piece);
  conversation.options().chat = chat_options(options);
  const Reply reply = unlocked([&] {
    conversation.messages() = messages_from_json(messages);
    return conversation.reply(decode, sink);
  });
  nb::dict result = to_python(reply.generation);
  result["replies"] = to_python(messages_to_json(reply.candidates));
  result["reused_tokens"] = reply.reused_tokens;
  if (reply.dropped_messages > 0) result["kept"] = to_python(messages_to_json(conversation.messages()));
  return result;
}

Conversation converse(const Session& session, std::optional<std::string> source, bool drop_old_turns) {
  return Conversation(session.fork(), {.template_source = std::move(source), .drop_old_turns = drop_old_turns});
}

void bind_conversation(nb::module_& module) {
  nb::class_<Conversation>(module, "Conversation")
      .def("reply", &reply, "messages"_a, "options"_a, "on_piece"_a.none(), "flag"_a)
      .def("fork_session", [](const Conversation& self) { return self.session().fork(); });
  module.def("converse", &converse, "session"_a, "template"_a.none(), "drop_old_turns"_a);
}

ConstraintHandle json_schema(const nb::bytes& bytes, nb::handle max_whitespace, nb::handle tidy) {
  const std::string schema = string_of(bytes);
  const JsonSchemaOptions options{convert<int>(max_whitespace, "max_whitespace"), convert<bool>(tidy, "tidy")};
  return {unlocked([&] { return json_schema_constraint(schema, options); })};
}

void bind_constraints(nb::module_& module) {
  const nb::class_<ConstraintHandle> constraint(module, "Constraint");
  module.def("choice", [](nb::handle given) {
    const auto choices = convert<std::vector<std::string>>(given, "the choices");
    return ConstraintHandle{unlocked([&] { return choice_constraint(choices); })};
  });
  module.def("regex", [](const nb::bytes& bytes) {
    const std::string pattern = string_of(bytes);
    return ConstraintHandle{unlocked([&] { return regex_constraint(pattern); })};
  });
  module.def("grammar", [](const nb::bytes& bytes) {
    const std::string grammar = string_of(bytes);
    return ConstraintHandle{unlocked([&] { return grammar_constraint(grammar); })};
  });
  module.def("json_schema", &json_schema, "schema"_a, "max_whitespace"_a.none(), "tidy"_a.none());
}

/// The package passes rows of float32 or float16, and outputs of the right size.
using Rows = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
template <class T>
using Output = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

LogitRows rows_of(const Rows& rows) {
  if (rows.itemsize() == sizeof(Half)) {
    return {std::span(static_cast<const Half*>(rows.data()), rows.size()), rows.shape(1)};
  }
  return {std::span(static_cast<const float*>(rows.data()), rows.size()), rows.shape(1)};
}

/// Owns what the Draw of each row points to.
struct Draws {
  Draws(const nb::dict& given, const nb::list& row_histories) : options(sampling_options(given)) {
    for (const nb::handle history : row_histories) histories.push_back(tokens_of(history));
    const auto number = [&](const char* name) { return convert<std::uint64_t>(given[name], name); };
    Draw draw{.options = &options, .seed = number("seed"), .candidate = number("candidate")};
    draw.position = number("position");
    const std::size_t prompt_size = number("prompt_size");
    for (const std::vector<Token>& history : histories) {
      draw.history = history;
      draw.prompt_size = std::min(prompt_size, history.size());
      rows.push_back(draw);
      ++draw.candidate;
    }
  }

  SamplingOptions options;
  std::vector<std::vector<Token>> histories;
  std::vector<Draw> rows;
};

void filter_rows(const Rows& rows, const nb::dict& options, const nb::list& histories, const Output<float>& filtered) {
  const Draws draws(options, histories);
  unlocked([&] { filter(rows_of(rows), draws.rows, {filtered.data(), filtered.size()}); });
}

void sample_rows(const Rows& rows, const nb::dict& options, const nb::list& histories, const Output<Token>& tokens,
                 const Output<float>& probabilities) {
  const Draws draws(options, histories);
  std::vector<Sample> samples(rows.shape(0));
  unlocked([&] { sample(rows_of(rows), draws.rows, samples); });
  for (std::size_t i = 0; i < samples.size(); ++i) {
    tokens.data()[i] = samples[i].token;
    probabilities.data()[i] = samples[i].probability;
  }
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // Daemon threads and forked children leave objects behind on purpose.
  nb::register_exception_translator(translate);
  module.attr("version") = DUNNOCK_VERSION;
  nb::class_<Flag>(module, "Flag").def(nb::init<>()).def("set", [](Flag& self) { self.cancelled = true; });
  bind_tokenizer(module);
  bind_model(module);
  bind_session(module);
  bind_conversation(module);
  bind_constraints(module);
  module.def("filter", &filter_rows);
  module.def("sample", &sample_rows);
}

}  // namespace
}  // namespace dunnock::python

NB_MODULE(_core, module) { dunnock::python::bind(module); }
