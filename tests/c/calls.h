#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/c.h"
#include "dunnock/testing.h"
#include "handles.h"

// The C interface with owners for its handles.
namespace dunnock::c_test {

struct Free {
  void operator()(dunnock_error* handle) const { dunnock_error_free(handle); }
  void operator()(dunnock_monitor* handle) const { dunnock_monitor_free(handle); }
  void operator()(dunnock_asset* handle) const { dunnock_asset_free(handle); }
  void operator()(dunnock_model* handle) const { dunnock_model_free(handle); }
  void operator()(dunnock_media* handle) const { dunnock_media_free(handle); }
  void operator()(dunnock_messages* handle) const { dunnock_messages_free(handle); }
  void operator()(dunnock_session* handle) const { dunnock_session_free(handle); }
  void operator()(dunnock_stream* handle) const { dunnock_stream_free(handle); }
  void operator()(void* memory) const { dunnock_free(memory); }
};

template <class T>
struct Owned : std::unique_ptr<T, Free> {
  explicit Owned(T* handle) : std::unique_ptr<T, Free>(handle) {}
  operator T*() const { return this->get(); }
};

inline void ok(dunnock_error* error) {
  const Owned owned(error);
  if (error != nullptr) throw std::runtime_error(dunnock_error_message(error));
}

/// Calls a function whose last argument is its output.
template <class T, class Function, class... Arguments>
T got(Function function, const Arguments&... arguments) {
  T value = {};
  ok(function(arguments..., &value));
  return value;
}

template <class T, class Function, class... Arguments>
Owned<T> made(Function function, const Arguments&... arguments) {
  return Owned<T>(got<T*>(function, arguments...));
}

inline ::testing::AssertionResult is_error(dunnock_error* error, dunnock_error_kind kind, std::string_view text) {
  const Owned owned(error);
  const std::string_view message = dunnock_error_message(error);
  if (dunnock_error_code(error) == kind && message.find(text) != std::string_view::npos &&
      message.find('\n') == std::string_view::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got kind " << dunnock_error_code(error) << ": " << message;
}

/// EXPECT_FAILS(dunnock_session_rewind(session, 9), INVALID_ARGUMENT, "cannot rewind");
#define EXPECT_FAILS(call, kind, text) EXPECT_TRUE(is_error(call, DUNNOCK_ERROR_##kind, text))

inline Owned<dunnock_model> handle_of(ModelParts parts) { return Owned(new dunnock_model(Model(std::move(parts)))); }

/// Writes letters at random, by all that came before, pictures included.
inline ModelParts babbler(std::function<void(std::span<const Run>)> before_forward = {}) {
  const auto tokenizer = std::make_shared<const testing::PieceTokenizer>(
      testing::PieceTokenizer::Options{.control = testing::ScriptedEncoder::control_tokens()});
  const testing::Script letters = [](std::span<const Token> history, std::span<float> logits) {
    std::ranges::fill(logits, -30.0F);
    testing::babble(0, 3)(history, logits.subspan('a', 26));
  };
  const testing::ScriptedExecutor::Options options = {.vocabulary_size = tokenizer->size(),
                                                      .before_forward = std::move(before_forward)};
  return {.executor = std::make_shared<testing::ScriptedExecutor>(letters, options),
          .tokenizer = tokenizer,
          .name = "babbler",
          .chat = {.templates = {{"default",
                                  "{% for m in messages %}{{ m.role }}:{{ m.content }}</s>{% endfor %}"
                                  "{% if add_generation_prompt %}assistant:{% endif %}"}}},
          .prefill_chunk = 8,
          .media_encoder = std::make_shared<testing::ScriptedEncoder>(testing::ScriptedEncoder::Options())};
}

inline Owned<dunnock_session> session_of(const dunnock_model* model, const char* prompt = nullptr) {
  auto session = made<dunnock_session>(dunnock_session_new, model, nullptr);
  if (prompt != nullptr) ok(dunnock_session_prefill(session, prompt, nullptr, nullptr));
  return session;
}

inline Owned<dunnock_messages> asking(const char* question) {
  auto messages = made<dunnock_messages>(dunnock_messages_new, nullptr);
  ok(dunnock_messages_add(messages, "user", question));
  return messages;
}

inline Owned<dunnock_stream> decoding(dunnock_session* session, const char* options) {
  return made<dunnock_stream>(dunnock_session_decode, session, options, nullptr);
}

inline Owned<dunnock_stream> chatting(dunnock_session* session, const dunnock_messages* messages, const char* options) {
  return made<dunnock_stream>(dunnock_session_chat, session, messages, options, nullptr);
}

inline const dunnock_piece* next(dunnock_stream* stream) {
  return got<const dunnock_piece*>(dunnock_stream_next, stream);
}

inline const dunnock_result& finish(dunnock_stream* stream) {
  return *got<const dunnock_result*>(dunnock_stream_finish, stream);
}

inline std::string answer(dunnock_stream* stream) { return finish(stream).candidates[0]->text; }

template <class T>
std::vector<T> listed(const T* items, std::size_t count) {
  return {items, items + count};
}

inline std::vector<Token> tokens_of(dunnock_session* session) {
  dunnock_token* tokens = nullptr;
  std::size_t count = 0;
  ok(dunnock_session_tokens(session, &tokens, &count));
  return listed(Owned(tokens).get(), count);
}

inline std::string utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace dunnock::c_test
