#include <array>
#include <future>
#include <tuple>
#include <type_traits>
#include <utility>

#include "c/calls.h"

namespace dunnock::c_test {
namespace {

/// Marks an argument that may be NULL.
template <class T>
struct Optional {
  T value = {};
  operator T() const { return value; }
};

/// Calls `function` with NULL for each of the plain pointers among `arguments` in turn.
template <class... Parameters, class... Arguments>
void refuses_each_null(dunnock_error* (*function)(Parameters...), const Arguments&... arguments) {
  const auto try_one = [&]<std::size_t place>() {
    if constexpr (std::is_pointer_v<std::decay_t<std::tuple_element_t<place, std::tuple<Arguments...>>>>) {
      std::tuple<Parameters...> given(arguments...);
      std::get<place>(given) = nullptr;
      EXPECT_FAILS(std::apply(function, given), INVALID_ARGUMENT, "is NULL") << "argument " << place;
    }
  };
  [&]<std::size_t... places>(std::index_sequence<places...>) {
    (try_one.template operator()<places>(), ...);
  }(std::index_sequence_for<Arguments...>());
}

#define EXPECT_REFUSES_NULLS(function, ...)   \
  do {                                        \
    SCOPED_TRACE(#function);                  \
    refuses_each_null(function, __VA_ARGS__); \
  } while (false)

/// Somewhere for each kind of output to go.
template <class T>
T* out() {
  static T value;
  return &value;
}

TEST(Misuse, ANullIsAnError) {
  const std::uint8_t byte = 0;
  const float sample = 0;
  const dunnock_token token = 'a';
  const dunnock_token* ids = &token;
  const std::size_t one = 1;
  const char* text = "a";
  const Optional<const char*> none;
  const Optional<dunnock_monitor*> unwatched;
  const auto owned = std::tuple(handle_of(babbler()), asking("Hi"), made<dunnock_monitor>(dunnock_monitor_new),
                                made<dunnock_media>(dunnock_media_from_pixels, &byte, 1, 1, 1, 1),
                                made<dunnock_asset>(dunnock_asset_from_memory, &byte, 1, nullptr));
  const auto [model, messages, monitor, media, asset] =
      std::apply([](const auto&... each) { return std::tuple(each.get()...); }, owned);
  const auto owned_session = session_of(model, "Hi");
  const auto owned_stream = chatting(session_of(model), messages, nullptr);
  dunnock_session* session = owned_session;
  dunnock_stream* stream = owned_stream;

  EXPECT_REFUSES_NULLS(dunnock_option_table, out<char*>());
  EXPECT_REFUSES_NULLS(dunnock_monitor_new, out<dunnock_monitor*>());
  EXPECT_REFUSES_NULLS(dunnock_monitor_progress, monitor, out<std::uint64_t>(), out<std::uint64_t>());
  EXPECT_REFUSES_NULLS(dunnock_model_load, text, none, unwatched, out<dunnock_model*>());
  EXPECT_REFUSES_NULLS(dunnock_asset_from_fd, 0, 0, 0, none, out<dunnock_asset*>());
  EXPECT_REFUSES_NULLS(dunnock_asset_from_memory, &byte, 1, none, out<dunnock_asset*>());
  EXPECT_REFUSES_NULLS(dunnock_model_load_asset, asset, Optional<dunnock_asset*>(), none, unwatched,
                       out<dunnock_model*>());
  EXPECT_REFUSES_NULLS(dunnock_model_with_lora, model, none, out<dunnock_model*>());
  EXPECT_REFUSES_NULLS(dunnock_model_describe, model, out<const dunnock_model_info*>());
  EXPECT_REFUSES_NULLS(dunnock_model_tokenize, model, text, none, out<dunnock_token*>(), out<std::size_t>());
  EXPECT_REFUSES_NULLS(dunnock_model_detokenize, model, ids, 1, out<char*>(), Optional<std::size_t*>());
  EXPECT_REFUSES_NULLS(dunnock_model_embed, model, &text, 1, none, unwatched, out<float*>(), out<std::size_t>());
  EXPECT_REFUSES_NULLS(dunnock_model_rerank, model, text, &text, 1, none, unwatched, out<dunnock_relevance*>());
  EXPECT_REFUSES_NULLS(dunnock_model_decide, model, messages, &text, 1, none, unwatched, out<double*>());
  EXPECT_REFUSES_NULLS(dunnock_media_from_file, text, out<dunnock_media*>());
  EXPECT_REFUSES_NULLS(dunnock_media_from_bytes, &byte, 1, out<dunnock_media*>());
  EXPECT_REFUSES_NULLS(dunnock_media_from_pixels, &byte, 1, 1, 1, 1, out<dunnock_media*>());
  EXPECT_REFUSES_NULLS(dunnock_media_from_samples, &sample, 1, 16000, 1, out<dunnock_media*>());
  EXPECT_REFUSES_NULLS(dunnock_messages_new, none, out<dunnock_messages*>());
  EXPECT_REFUSES_NULLS(dunnock_messages_add, messages, text, text);
  EXPECT_REFUSES_NULLS(dunnock_messages_add_tool_result, messages, text, text);
  EXPECT_REFUSES_NULLS(dunnock_messages_add_reply, messages, stream, 0);
  EXPECT_REFUSES_NULLS(dunnock_messages_attach, messages, media, 0);
  EXPECT_REFUSES_NULLS(dunnock_messages_count, messages, out<std::size_t>());
  EXPECT_REFUSES_NULLS(dunnock_messages_erase, messages, 0, 0);
  EXPECT_REFUSES_NULLS(dunnock_messages_to_json, messages, out<char*>());
  EXPECT_REFUSES_NULLS(dunnock_session_new, model, none, out<dunnock_session*>());
  EXPECT_REFUSES_NULLS(dunnock_session_load, model, text, none, out<dunnock_session*>());
  EXPECT_REFUSES_NULLS(dunnock_session_save, session, text);
  EXPECT_REFUSES_NULLS(dunnock_session_fork, session, out<dunnock_session*>());
  EXPECT_REFUSES_NULLS(dunnock_session_prefill, session, text, none, unwatched);
  EXPECT_REFUSES_NULLS(dunnock_session_prefill_tokens, session, ids, 1, unwatched);
  EXPECT_REFUSES_NULLS(dunnock_session_prefill_media, session, media, unwatched);
  EXPECT_REFUSES_NULLS(dunnock_session_decode, session, none, unwatched, out<dunnock_stream*>());
  EXPECT_REFUSES_NULLS(dunnock_session_chat, session, messages, none, unwatched, out<dunnock_stream*>());
  EXPECT_REFUSES_NULLS(dunnock_session_score, session, &text, 1, none, unwatched, out<dunnock_score*>());
  EXPECT_REFUSES_NULLS(dunnock_session_score_tokens, session, &ids, &one, 1, none, unwatched, out<dunnock_score*>());
  EXPECT_REFUSES_NULLS(dunnock_session_position, session, out<std::size_t>());
  EXPECT_REFUSES_NULLS(dunnock_session_tokens, session, out<dunnock_token*>(), out<std::size_t>());
  EXPECT_REFUSES_NULLS(dunnock_session_rewind, session, 0);
  EXPECT_REFUSES_NULLS(dunnock_session_choose, session, 0);
  EXPECT_REFUSES_NULLS(dunnock_session_set_draft, session, Optional<dunnock_model*>());
  EXPECT_REFUSES_NULLS(dunnock_stream_next, stream, out<const dunnock_piece*>());
  EXPECT_REFUSES_NULLS(dunnock_stream_poll, stream, out<const dunnock_piece*>(), out<int>());
  EXPECT_REFUSES_NULLS(dunnock_stream_finish, stream, out<const dunnock_result*>());

  const std::array<const char*, 2> targets = {"a", nullptr};
  EXPECT_FAILS(dunnock_session_score(session, targets.data(), 2, nullptr, nullptr, out<dunnock_score*>()),
               INVALID_ARGUMENT, "the argument 'targets[1]' is NULL");
  EXPECT_EQ(tokens_of(session), (std::vector<Token>{'H', 'i'}));
  EXPECT_EQ(got<std::size_t>(dunnock_messages_count, messages), 1U);
}

TEST(Misuse, FunctionsThatCannotFailTakeNull) {
  dunnock_monitor_cancel(nullptr);
  dunnock_session_cancel(nullptr);
  dunnock_stream_cancel(nullptr);
  dunnock_free(nullptr);
  dunnock_error_free(nullptr);
  dunnock_monitor_free(nullptr);
  dunnock_asset_free(nullptr);
  dunnock_model_free(nullptr);
  dunnock_media_free(nullptr);
  dunnock_messages_free(nullptr);
  dunnock_session_free(nullptr);
  dunnock_stream_free(nullptr);
  EXPECT_EQ(dunnock_error_code(nullptr), DUNNOCK_OK);
  EXPECT_STREQ(dunnock_error_message(nullptr), "");
}

TEST(Misuse, AWrongOptionIsNamed) {
  const auto model = handle_of(babbler());
  const auto session = session_of(model, "Hi");
  const auto earlier = decoding(session, R"({"max_tokens": 1, "seed": null})");
  finish(earlier);
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"temprature": 1})", "temprature is not an option"},
      {R"({"top_p": 2})", "top_p must be"},
      {R"({"max_tokens": "8"})", "max_tokens must be"},
      {R"({"regex": "a", "choices": ["a"]})", "cannot be combined"},
      {R"({"thinking": true})", "thinking is an option only of a chat"},
      {R"({"a\nb": 1})", "is not an option"},
      {"{max_tokens: 8}", "the options"},
      {"[]", "expected an object"},
  };
  for (const auto& [options, cause] : cases) {
    dunnock_stream* stream = earlier;
    EXPECT_FAILS(dunnock_session_decode(session, options, nullptr, &stream), INVALID_ARGUMENT, cause) << options;
    EXPECT_EQ(stream, nullptr);
  }

  const auto load = [](const char* options) {
    return dunnock_model_load("a", options, nullptr, out<dunnock_model*>());
  };
  EXPECT_FAILS(load(R"({"thread": 1})"), INVALID_ARGUMENT, "thread is not an option");
  EXPECT_FAILS(load(R"({"threads": -1})"), INVALID_ARGUMENT, "threads");
  EXPECT_FAILS(load(R"({"quantize": "q3"})"), INVALID_ARGUMENT, "quantize must be one of none, q8_0");
  EXPECT_FAILS(load(R"({"lora": [{"path": "a"}]})"), INVALID_ARGUMENT, "path is not an option");
  EXPECT_FAILS(dunnock_session_prefill(session, "a", R"({"seed": 1})", nullptr), INVALID_ARGUMENT, "control_tokens");
  const std::array choices = {"a", "b"};
  EXPECT_FAILS(dunnock_model_decide(model, asking("Hi"), choices.data(), 2, R"({"seed": 1})", nullptr, out<double*>()),
               INVALID_ARGUMENT, "seed is not an option of a decision");
  EXPECT_EQ(tokens_of(session).size(), 3U);
}

TEST(Misuse, WrongValuesAreErrors) {
  const auto model = handle_of(babbler());
  const auto session = session_of(model, "Hi");
  const auto messages = asking("Hi");
  const dunnock_token stranger = -5;
  EXPECT_FAILS(dunnock_session_prefill(session, "caf\xE9", nullptr, nullptr), INVALID_ARGUMENT, "UTF-8 at byte 3");
  EXPECT_FAILS(dunnock_messages_add(messages, "user", "\xFF"), INVALID_ARGUMENT, "UTF-8 at byte 0");
  EXPECT_FAILS(dunnock_session_prefill_tokens(session, &stranger, 1, nullptr), INVALID_ARGUMENT, "-5");
  EXPECT_FAILS(dunnock_model_detokenize(model, &stranger, 1, out<char*>(), nullptr), INVALID_ARGUMENT, "-5");
  EXPECT_FAILS(dunnock_session_rewind(session, 3), INVALID_ARGUMENT, "cannot rewind");
  EXPECT_FAILS(dunnock_messages_erase(messages, 1, SIZE_MAX), INVALID_ARGUMENT, "there are 1");
  EXPECT_FAILS(dunnock_messages_new("[{}]", out<dunnock_messages*>()), INVALID_ARGUMENT, "role");
  EXPECT_FAILS(dunnock_media_from_file("-", out<dunnock_media*>()), NOT_FOUND, "-");
  const std::uint8_t pixel = 0;
  EXPECT_FAILS(dunnock_media_from_pixels(&pixel, 1, 2, 2, 3, out<dunnock_media*>()), INVALID_ARGUMENT, "12 bytes");

  EXPECT_FAILS(dunnock_messages_add_reply(messages, decoding(session, nullptr), 0), INVALID_ARGUMENT, "not a chat's");
  const auto stream = chatting(session, messages, R"({"max_tokens": 1})");
  EXPECT_FAILS(dunnock_messages_add_reply(messages, stream, 0), INVALID_ARGUMENT, "has no reply");
  finish(stream);
  EXPECT_FAILS(dunnock_messages_add_reply(messages, stream, 1), INVALID_ARGUMENT, "no candidate 1");
}

TEST(Misuse, ASessionWithAnOpenStreamIsBusy) {
  const auto session = session_of(handle_of(babbler()), "Hi");
  const auto stream = decoding(session, R"({"max_tokens": 3})");
  EXPECT_FAILS(dunnock_session_prefill(session, "a", nullptr, nullptr), BUSY, "open stream");
  EXPECT_FAILS(dunnock_session_decode(session, nullptr, nullptr, out<dunnock_stream*>()), BUSY, "open stream");
  EXPECT_FAILS(dunnock_session_fork(session, out<dunnock_session*>()), BUSY, "open stream");
  EXPECT_FAILS(dunnock_session_set_draft(session, nullptr), BUSY, "open stream");
  finish(stream);
  EXPECT_EQ(tokens_of(session).size(), 5U);
}

TEST(Misuse, FreeingAStreamThatHasEndedLeavesTheNextAlone) {
  const auto session = session_of(handle_of(babbler()));
  auto first = chatting(session, asking("One"), R"({"max_tokens": 3})");
  finish(first);
  const auto second = chatting(session, asking("Two"), R"({"max_tokens": 3})");
  first.reset();
  EXPECT_FAILS(dunnock_session_rewind(session, 0), BUSY, "open stream");
  EXPECT_EQ(answer(second).size(), 3U);
}

TEST(Misuse, AHandleThatAnotherThreadUsesIsBusy) {
  std::function<void()> meanwhile;
  const auto session = session_of(handle_of(babbler([&](auto) {
    if (meanwhile) std::async(std::launch::async, std::exchange(meanwhile, {})).get();
  })));
  std::size_t tries = 0;
  meanwhile = [&] {
    EXPECT_FAILS(dunnock_session_rewind(session, 0), BUSY, "another thread");
    ++tries;
  };
  ok(dunnock_session_prefill(session, "Hello", nullptr, nullptr));

  const auto stream = decoding(session, nullptr);
  meanwhile = [&] {
    EXPECT_FAILS(dunnock_stream_next(stream, out<const dunnock_piece*>()), BUSY, "another thread");
    dunnock_stream_cancel(stream);
    ++tries;
  };
  EXPECT_EQ(finish(stream).candidates[0]->finish_reason, DUNNOCK_FINISH_CANCELLED);
  EXPECT_EQ(tries, 2U);
}

TEST(Exceptions, NeverCrossAndLeaveTheSessionAsItWas) {
  const std::vector<std::tuple<std::exception_ptr, dunnock_error_kind, const char*>> cases = {
      {std::make_exception_ptr(std::bad_alloc()), DUNNOCK_ERROR_OUT_OF_MEMORY, "memory"},
      {std::make_exception_ptr(std::logic_error("two\nlines")), DUNNOCK_ERROR_INTERNAL, "lines"},
      {std::make_exception_ptr(7), DUNNOCK_ERROR_INTERNAL, "unknown"},
      {std::make_exception_ptr(Error(ErrorKind::bad_output, "NaN")), DUNNOCK_ERROR_BAD_OUTPUT, "NaN"},
  };
  std::exception_ptr fault;
  const auto model = handle_of(babbler([&](auto) {
    if (fault) std::rethrow_exception(fault);
  }));
  const auto session = session_of(model, "Hi");
  for (const auto& [exception, kind, text] : cases) {
    const auto stream = chatting(session, asking("Other"), nullptr);
    next(stream);
    fault = exception;
    EXPECT_TRUE(is_error(dunnock_stream_finish(stream, out<const dunnock_result*>()), kind, text));
    fault = nullptr;
    EXPECT_TRUE(is_error(dunnock_stream_next(stream, out<const dunnock_piece*>()), kind, text));
    EXPECT_EQ(tokens_of(session), (std::vector<Token>{'H', 'i'}));
  }
}

}  // namespace
}  // namespace dunnock::c_test
