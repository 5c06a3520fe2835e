#include <nanobind/ndarray.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>

#include "binding.h"

namespace dunnock::python {
namespace {

using namespace nb::literals;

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

/// A stream that runs without the GIL, and lets Ctrl-C end it between steps.
template <class Item, class Result>
class OpenStream {
 public:
  explicit OpenStream(Stream<Item, Result> stream) : stream_(std::move(stream)) {}

  static void bind(nb::module_& module, const char* name) {
    nb::class_<OpenStream>(module, name)
        .def("next", &OpenStream::next)
        .def("finish", &OpenStream::finish)
        .def("close", [](OpenStream& self) { self.stream_.reset(); });
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Beside a busy Python thread it takes 5 ms to get the GIL, so short steps do not each look for signals.
  static constexpr std::chrono::milliseconds signal_interval{50};

  nb::object next() {
    const std::optional<Item> item = unlocked([&] { return pull(); });
    if (!item) return nb::none();
    return to_python(*item);
  }

  nb::dict finish() {
    return to_python(unlocked([&] {
      while (pull()) continue;
      return stream_.value().finish();
    }));
  }

  std::optional<Item> pull() {
    for (Stream<Item, Result>& stream = stream_.value();; stream.step()) {
      std::optional<Item> item = stream.poll();
      if (pending_interrupt || Clock::now() >= next_check_) {
        locked([] {});
        next_check_ = Clock::now() + signal_interval;
      }
      if (item || stream.done()) return item;
    }
  }

  std::optional<Stream<Item, Result>> stream_;
  Clock::time_point next_check_ = Clock::now() + signal_interval;
};

using PieceStream = OpenStream<Piece, Generation>;
using ReplyPieceStream = OpenStream<ReplyPiece, Reply>;

DecodeOptions cancellable(DecodeOptions options, const Cancellation& cancellation) {
  options.cancel = &cancellation.cancelled;
  return options;
}

void bind_tokenizer(nb::module_& module) {
  const auto is_control = [](const Tokenizer& self, nb::handle id) { return self.is_control(token_of(id)); };
  const auto piece = [](const Tokenizer& self, nb::handle id) { return to_python(self.piece(token_of(id))); };
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("size", &Tokenizer::size)
      .def("begin_token", [](const Tokenizer& self) { return self.special().begin; })
      .def("is_control", is_control, "token"_a.none())
      .def("piece", piece, "token"_a.none())
      .def("bytes", [](const Tokenizer& self, Token token) {
        const std::string_view bytes = self.bytes(token);
        return nb::bytes(bytes.data(), bytes.size());
      });
}

Model load(const nb::bytes& source, const nb::dict& options, nb::handle progress) {
  const std::string name = string_of(source);
  LoadOptions load = load_options(options);
  load.progress = [progress](std::string_view file, std::uint64_t done, std::uint64_t total) {
    locked([&] {
      if (!progress.is_none()) progress(to_python(file), done, total);
    });
  };
  return unlocked([&] { return Model::load(name, load); });
}

std::vector<Token> tokenize(const Model& model, const nb::bytes& bytes, bool control_tokens, bool at_start,
                            bool prompt) {
  const std::string text = string_of(bytes);
  const EncodeOptions options{.control_tokens = control_tokens, .at_start = at_start};
  return unlocked([&] { return prompt ? model.tokenize_prompt(text, options) : model.tokenize(text, options); });
}

nb::tuple perplexity(const Model& model, nb::handle ids, nb::handle window, nb::handle progress) {
  const std::vector<Token> tokens = tokens_of(ids);
  const PerplexityOptions options{convert<std::size_t>(window, "window"), progress_callback(progress)};
  const Perplexity result = unlocked([&] { return model.perplexity(tokens, options); });
  return nb::make_tuple(result.perplexity, result.tokens);
}

nb::tuple perplexity_against(const Model& model, const Model& reference, nb::handle ids, nb::handle window,
                             nb::handle progress) {
  const std::vector<Token> tokens = tokens_of(ids);
  const PerplexityOptions options{convert<std::size_t>(window, "window"), progress_callback(progress)};
  const Comparison result = unlocked([&] { return model.perplexity_against(reference, tokens, options); });
  return nb::make_tuple(result.perplexity, result.tokens, result.reference_perplexity, result.kl_divergence,
                        result.same_top_token);
}

nb::str render_chat(const Model& model, const std::string& messages, const Options& options, bool open_reply) {
  return to_python(unlocked([&] {
    const ChatTemplate chat_template = options.template_for(model);
    return chat_template.apply(messages_from_json(messages), options.chat, open_reply, nullptr, model.media_encoder())
        .text;
  }));
}

SessionOptions session_options(nb::handle context) { return {.context = convert<std::size_t>(context, "context")}; }

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def("describe", [](const Model& self) { return to_python(self); })
      .def("with_lora",
           [](const Model& self, nb::handle pairs) {
             const std::vector<Lora> adapters = adapters_of(pairs);
             return unlocked([&] { return self.with_lora(adapters); });
           })
      .def("kv_bytes", &Model::kv_bytes)
      .def("tokenizer", &Model::tokenizer)
      .def("tokenize", &tokenize)
      .def("detokenize", [](const Model& self, nb::handle ids) { return to_python(self.detokenize(tokens_of(ids))); })
      .def("perplexity", &perplexity, "ids"_a, "window"_a, "progress"_a.none())
      .def("perplexity_against", &perplexity_against, "reference"_a, "ids"_a, "window"_a, "progress"_a.none())
      .def("render_chat", &render_chat)
      .def("session", [](const Model& self, nb::handle context) { return self.session(session_options(context)); })
      .def("load_session",
           [](const Model& self, const nb::bytes& file, nb::handle context) {
             const std::string path = string_of(file);
             const SessionOptions options = session_options(context);
             return unlocked([&] { return self.load_session(path, options); });
           })
      // A model that is never freed keeps a forked child from joining threads that it does not have.
      .def("keep_forever", [](nb::pointer_and_handle<Model> self) { self.h.inc_ref(); });
  module.def("load", &load, "source"_a, "options"_a, "progress"_a.none());
}

Media media_from_pixels(const nb::ndarray<const std::uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>& pixels) {
  return unlocked([&] {
    return Media::from_pixels({pixels.data(), pixels.size()}, pixels.shape(1), pixels.shape(0), pixels.shape(2));
  });
}

Media media_from_samples(const nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& samples,
                         nb::handle sample_rate) {
  const auto rate = convert<std::size_t>(sample_rate, "sample_rate");
  return unlocked([&] { return Media::from_samples({samples.data(), samples.size()}, rate, samples.shape(1)); });
}

void bind_media(nb::module_& module) {
  nb::class_<Media>(module, "Media")
      .def("mime_type", [](const Media& self) { return to_python(self.mime_type()); })
      .def("hash", [](const Media& self) { return nb::bytes(self.hash().data(), self.hash().size()); })
      .def("bytes", [](const Media& self) { return nb::bytes(self.bytes().data(), self.bytes().size()); });
  module.def("media_from_file", [](const nb::bytes& file) {
    const std::string path = string_of(file);
    return unlocked([&] { return Media::from_file(path); });
  });
  module.def("media_from_bytes", [](const nb::bytes& data) {
    std::string bytes = string_of(data);
    return unlocked([&] { return Media::from_bytes(std::move(bytes)); });
  });
  module.def("media_from_pixels", &media_from_pixels);
  module.def("media_from_samples", &media_from_samples);
}

/// `prompt` is text, ids, or a tuple of a text, its media and their offsets.
void prefill(Session& session, nb::handle prompt, bool control_tokens, nb::handle progress,
             const Cancellation& cancellation) {
  const PrefillOptions options{control_tokens, progress_callback(progress), &cancellation.cancelled};
  if (nb::isinstance<nb::tuple>(prompt)) {
    const std::string text = string_of(nb::cast<nb::bytes>(prompt[0]));
    std::vector<Attachment> media;
    for (const std::size_t offset : nb::cast<std::vector<std::size_t>>(prompt[2])) {
      media.emplace_back(nb::cast<Media>(prompt[1][media.size()]), offset);
    }
    unlocked([&] { session.prefill(text, media, options); });
  } else {
    const Input input = input_of(prompt);
    unlocked([&] { std::visit([&](const auto& given) { session.prefill(given, options); }, input); });
  }
}

void prefill_chat(Session& session, const std::string& messages, const Options& options,
                  const Cancellation& cancellation) {
  const PrefillOptions watched = {.progress = progress_callback(nb::none()), .cancel = &cancellation.cancelled};
  unlocked([&] {
    const Model& model = session.model();
    const std::vector<Message> list = messages_from_json(messages);
    refuse_if_far_too_long(model, list);
    const ChatTurn turn(model, options.template_for(model), list, options.chat);
    session.prefill(MediaPrompt{turn.tokens(), turn.media()}, watched);
  });
}

PieceStream stream(Session& session, const Options& options, const Cancellation& cancellation) {
  return PieceStream(unlocked([&] { return session.stream(cancellable(options.decode, cancellation)); }));
}

nb::list score(const Session& session, const nb::list& targets, nb::handle temperature, bool control_tokens,
               nb::handle progress, const Cancellation& cancellation) {
  std::vector<Input> inputs;
  for (const nb::handle target : targets) inputs.push_back(input_of(target));
  const ScoreOptions options{convert<float>(temperature, "temperature"), control_tokens, progress_callback(progress),
                             &cancellation.cancelled};
  nb::list scores;
  for (const Score& one : unlocked([&] { return session.score(inputs, options); })) scores.append(to_python(one));
  return scores;
}

void choose(Session& session, nb::handle index) { session.choose(convert<std::size_t>(index, "the candidate")); }

void rewind(Session& session, nb::handle position) { session.rewind(convert<std::size_t>(position, "the position")); }

void bind_session(nb::module_& module) {
  const nb::class_<Session::Checkpoint> checkpoint(module, "Checkpoint");
  PieceStream::bind(module, "PieceStream");
  nb::class_<Session>(module, "Session")
      .def("prefill", &prefill, "prompt"_a, "control_tokens"_a, "progress"_a.none(), "cancellation"_a)
      .def("prefill_chat", &prefill_chat)
      .def("stream", &stream, nb::keep_alive<0, 1>(), nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>())
      .def("score", &score, "targets"_a, "temperature"_a.none(), "control_tokens"_a, "progress"_a.none(),
           "cancellation"_a)
      .def("checkpoint", [](const Session& self) { return self.checkpoint(); })
      .def("restore", &Session::restore)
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

ReplyPieceStream stream_reply(Conversation& conversation, const Options& options, const Cancellation& cancellation,
                              const std::string& messages) {
  return ReplyPieceStream(unlocked([&] {
    conversation.options().chat = options.chat;
    conversation.messages() = messages_from_json(messages);
    return conversation.stream(cancellable(options.decode, cancellation));
  }));
}

Conversation converse(const Session& session, std::optional<std::string> source, bool drop_old_turns) {
  return Conversation(session.fork(), {.template_source = std::move(source), .drop_old_turns = drop_old_turns});
}

void bind_conversation(nb::module_& module) {
  ReplyPieceStream::bind(module, "ReplyPieceStream");
  nb::class_<Conversation>(module, "Conversation")
      .def("stream", &stream_reply, nb::keep_alive<0, 1>(), nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>())
      .def("messages", [](const Conversation& self) { return to_python(messages_to_json(self.messages())); })
      .def("fork_session", [](const Conversation& self) { return self.session().fork(); });
  module.def("converse", &converse, "session"_a, "template"_a.none(), "drop_old_turns"_a);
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
  Draws(const Options& given, const nb::dict& place, const nb::list& row_histories)
      : options(resolve_sampling({.states_temperature_or_min_p = true}, given.decode)) {
    for (const nb::handle history : row_histories) histories.push_back(tokens_of(history));
    const auto number = [&](const char* name) { return convert<std::uint64_t>(place[name], name); };
    const std::uint64_t seed = given.decode.seed ? *given.decode.seed : std::random_device()();
    Draw draw{.options = &options, .seed = seed, .candidate = number("candidate"), .position = number("position")};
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

void filter_rows(const Rows& rows, const Options& options, const nb::dict& place, const nb::list& histories,
                 const Output<float>& filtered) {
  const Draws draws(options, place, histories);
  unlocked([&] { filter(rows_of(rows), draws.rows, {filtered.data(), filtered.size()}); });
}

void sample_rows(const Rows& rows, const Options& options, const nb::dict& place, const nb::list& histories,
                 const Output<Token>& tokens, const Output<float>& probabilities) {
  const Draws draws(options, place, histories);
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
  module.def("running_calls", [] { return running_calls.load(); });
  module.def("set_entry_check", [](nb::handle check) { entry_check = check.inc_ref(); });
  nb::class_<Cancellation>(module, "Cancellation").def(nb::init<>()).def("set", [](Cancellation& self) {
    self.cancelled = true;
  });
  nb::class_<Options>(module, "Options")
      .def(nb::init<const nb::dict&, nb::handle, nb::handle, nb::handle, std::optional<std::string>>(), "values"_a,
           "sampler"_a = nb::none(), "constraint"_a = nb::none(), "draft"_a = nb::none(), "template"_a = nb::none());
  bind_tokenizer(module);
  bind_model(module);
  bind_media(module);
  bind_session(module);
  bind_conversation(module);
  bind_embedding(module);
  bind_many(module);
  module.def("filter", &filter_rows);
  module.def("sample", &sample_rows);
}

}  // namespace
}  // namespace dunnock::python

NB_MODULE(_core, module) { dunnock::python::bind(module); }
