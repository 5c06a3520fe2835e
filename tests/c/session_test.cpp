#include <array>
#include <chrono>
#include <future>
#include <map>

#include "base/json.h"
#include "c/calls.h"
#include "dunnock/option_table.h"
#include "support/files.h"

namespace dunnock::c_test {
namespace {

constexpr const char* seeded = R"({"max_tokens": 12, "seed": 7})";

TEST(Decode, GivesTheBitsOfTheCppInterface) {
  const auto model = handle_of(babbler());
  const Generation expected = model->model.generate(
      "Hi", {.max_tokens = 9, .candidates = 2, .seed = UINT64_MAX - 1, .temperature = 1.5F, .top_logprobs = 3});
  const auto session = session_of(model, "Hi");
  const auto stream = decoding(
      session, R"({"max_tokens": 9, "n": 2, "seed": 18446744073709551614, "temperature": 1.5, "top_logprobs": 3})");
  std::map<std::size_t, std::string> joined;
  std::size_t endings = 0;
  while (const dunnock_piece* piece = next(stream)) {
    joined[piece->candidate].append(piece->text, piece->text_size);
    endings += piece->finish_reason == DUNNOCK_FINISH_LENGTH;
  }
  EXPECT_EQ(endings, 2U);
  EXPECT_EQ(next(stream), nullptr);

  const dunnock_result& result = finish(stream);
  ASSERT_EQ(result.candidate_count, 2U);
  EXPECT_EQ(result.seed, expected.seed);
  EXPECT_EQ(result.prompt_tokens, 2U);
  EXPECT_EQ(result.decode_tokens, 18U);
  for (std::size_t i = 0; i < 2; ++i) {
    const dunnock_piece& whole = *result.candidates[i];
    const Candidate& candidate = expected.candidates[i];
    EXPECT_EQ(whole.text, candidate.text);
    EXPECT_EQ(joined[i], candidate.text);
    EXPECT_EQ(listed(whole.tokens, whole.token_count), candidate.tokens);
    EXPECT_EQ(listed(whole.logprobs, whole.token_count), candidate.logprobs);
    EXPECT_EQ(result.scores[i], candidate.score);
    ASSERT_EQ(whole.top_logprobs[8].count, 3U);
    EXPECT_EQ(whole.top_logprobs[8].items[2].token, candidate.top_logprobs[8][2].token);
    EXPECT_EQ(whole.top_logprobs[8].items[2].logprob, candidate.top_logprobs[8][2].logprob);
  }
  ok(dunnock_session_choose(session, 1));
  EXPECT_EQ(model->model.detokenize(tokens_of(session)), "Hi" + joined[1]);
}

TEST(Decode, KeepsANulInTheText) {
  const std::string text("a\0b", 3);
  const auto session = session_of(handle_of(testing::scripted_parts({text})), "Hi");
  const auto stream = decoding(session, R"({"logprobs": false})");
  const dunnock_piece& whole = *finish(stream).candidates[0];
  EXPECT_EQ(std::string(whole.text, whole.text_size), text);
  EXPECT_EQ(whole.finish_reason, DUNNOCK_FINISH_STOP);
  EXPECT_EQ(whole.logprobs, nullptr);
  EXPECT_EQ(whole.top_logprobs, nullptr);
}

TEST(Decode, FollowsConstraints) {
  const auto session = session_of(handle_of(babbler()), "Hi");
  EXPECT_EQ(answer(decoding(session, R"({"regex": "42!"})")), "42!");
  EXPECT_EQ(answer(decoding(session, R"({"choices": ["WREN"]})")), "WREN");
  EXPECT_EQ(base::Json::parse(answer(decoding(session, R"({"json_schema": {"const": [true]}})"))).dump(), "[true]");
  EXPECT_EQ(answer(decoding(session, R"({"max_tokens": 2, "logit_bias": {"97": -Infinity, "33": 90}})")), "!!");
}

TEST(Decode, PollsOneStepAtATime) {
  std::size_t steps = 0;
  const auto session = session_of(handle_of(babbler([&](auto) { ++steps; })));
  const auto stream = chatting(session, asking("A question of several chunks"), seeded);
  std::string text;
  for (int done = 0; done == 0;) {
    const dunnock_piece* piece = nullptr;
    const std::size_t before = steps;
    ok(dunnock_stream_poll(stream, &piece, &done));
    EXPECT_LE(steps, before + 1);
    if (piece != nullptr) text += piece->text;
  }
  EXPECT_EQ(text.size(), 12U);
  EXPECT_EQ(text, answer(stream));
}

TEST(Decode, UsesADraftModelThatTheCallerHasFreed) {
  std::size_t drafts = 0;
  const auto model = handle_of(babbler());
  const auto session = session_of(model, "Hi");
  ok(dunnock_session_set_draft(session, handle_of(babbler([&](auto) { ++drafts; }))));
  EXPECT_EQ(answer(decoding(session, seeded)), answer(decoding(session_of(model, "Hi"), seeded)));
  EXPECT_GT(std::exchange(drafts, 0), 0U);
  ok(dunnock_session_set_draft(session, nullptr));
  answer(decoding(session, seeded));
  EXPECT_EQ(drafts, 0U);
}

TEST(Scores, AreThoseOfTheCppInterfaceForTextAndIds) {
  const auto model = handle_of(babbler());
  Session own = model->model.session();
  own.prefill("Hi");
  const std::vector<Score> expected = own.score({"abc", "", "z"}, {.temperature = 2});

  const auto session = session_of(model, "Hi");
  const std::array texts = {"abc", "", "z"};
  const std::array<const dunnock_token*, 3> ids = {expected[0].tokens.data(), nullptr, expected[2].tokens.data()};
  const std::array<std::size_t, 3> sizes = {3, 0, 1};
  const char* options = R"({"temperature": 2})";
  const auto of_text = made<dunnock_score>(dunnock_session_score, session, texts.data(), 3, options, nullptr);
  const auto of_ids =
      made<dunnock_score>(dunnock_session_score_tokens, session, ids.data(), sizes.data(), 3, options, nullptr);
  for (const dunnock_score* scores : {of_text.get(), of_ids.get()}) {
    for (std::size_t i = 0; i < 3; ++i) {
      const dunnock_score& one = scores[i];
      EXPECT_EQ((Score{listed(one.tokens, one.token_count), listed(one.logprobs, one.token_count), one.logprob,
                       one.greedy != 0}),
                expected[i]);
    }
  }
}

TEST(Sessions, ForkRewindAndSave) {
  const test::TempDir folder;
  const std::string path = utf8(folder / "one.session");
  const auto model = handle_of(babbler());
  const auto session = session_of(model, "Hello");
  const auto fork = made<dunnock_session>(dunnock_session_fork, session);
  ok(dunnock_session_save(session, path.c_str()));
  const std::string first = answer(decoding(session, seeded));
  EXPECT_EQ(got<std::size_t>(dunnock_session_position, session), 17U);
  EXPECT_EQ(answer(decoding(fork, seeded)), first);
  EXPECT_EQ(answer(decoding(made<dunnock_session>(dunnock_session_load, model, path.c_str(), nullptr), seeded)), first);

  ok(dunnock_session_rewind(session, 4));
  const dunnock_token last = 'o';
  ok(dunnock_session_prefill_tokens(session, &last, 1, nullptr));
  EXPECT_EQ(answer(decoding(session, seeded)), first);
}

TEST(Sessions, TakeTheirOptions) {
  const auto session = made<dunnock_session>(dunnock_session_new, handle_of(babbler()), R"({"context": 8})");
  ok(dunnock_session_prefill(session, "</s>", nullptr, nullptr));
  ok(dunnock_session_prefill(session, "</s>", R"({"control_tokens": false})", nullptr));
  EXPECT_EQ(tokens_of(session), (std::vector<Token>{testing::PieceTokenizer::end_token, '<', '/', 's', '>'}));
  EXPECT_FAILS(dunnock_session_prefill(session, "more", nullptr, nullptr), CONTEXT_OVERFLOW, "limit of 8");
  EXPECT_EQ(finish(decoding(session, nullptr)).candidates[0]->finish_reason, DUNNOCK_FINISH_CONTEXT);
}

TEST(Handles, MayBeFreedInAnyOrder) {
  const std::string expected = answer(chatting(session_of(handle_of(babbler())), asking("Hi"), seeded));
  const auto start = [] {
    const auto monitor = made<dunnock_monitor>(dunnock_monitor_new);
    return made<dunnock_stream>(dunnock_session_chat, session_of(handle_of(babbler())), asking("Hi"), seeded, monitor);
  };
  EXPECT_EQ(answer(start()), expected);
  EXPECT_NE(next(start()), nullptr);
}

TEST(Cancelling, AStreamKeepsWhatItHasAndFreeingItDoesNot) {
  const auto session = session_of(handle_of(babbler()), "Hi");
  next(decoding(session, nullptr));
  next(chatting(session, asking("Other"), nullptr));
  EXPECT_EQ(tokens_of(session), (std::vector<Token>{'H', 'i'}));

  for (const bool by_session : {false, true}) {
    const std::size_t before = tokens_of(session).size();
    const auto stream = decoding(session, nullptr);
    next(stream);
    by_session ? dunnock_session_cancel(session) : dunnock_stream_cancel(stream);
    const dunnock_piece& whole = *finish(stream).candidates[0];
    EXPECT_EQ(whole.finish_reason, DUNNOCK_FINISH_CANCELLED);
    EXPECT_GT(whole.token_count, 0U);
    EXPECT_EQ(tokens_of(session).size(), before + whole.token_count);
  }
}

TEST(Cancelling, ReachesAChatThatIsStillRenderingItsPrompt) {
  const auto session = session_of(handle_of(babbler()));
  const auto messages = asking("Hi");
  const char* slow = R"({"max_tokens": 2,
      "chat_template": "{% for i in range(100000) %}{% endfor %}{{ messages[0].content }}"})";
  auto starting = std::async(std::launch::async, [&] { return chatting(session, messages, slow).release(); });
  while (session->shared->holder.load() == nullptr) {
    if (starting.wait_for(std::chrono::microseconds(50)) == std::future_status::ready) break;
  }
  dunnock_session_cancel(session);
  const Owned<dunnock_stream> stream(starting.get());
  const dunnock_result* result = nullptr;
  EXPECT_FAILS(dunnock_stream_finish(stream, &result), CANCELLED, "");
  EXPECT_EQ(answer(chatting(session, messages, seeded)).size(), 12U);
}

TEST(Cancelling, AMonitorReportsAndEndsAPrefill) {
  const auto monitor = made<dunnock_monitor>(dunnock_monitor_new);
  std::size_t steps = 0;
  std::uint64_t done = 0;
  std::uint64_t total = 0;
  const auto session = session_of(handle_of(babbler([&](auto) {
    if (++steps != 3) return;
    ok(dunnock_monitor_progress(monitor, &done, &total));
    dunnock_monitor_cancel(monitor);
  })));
  EXPECT_FAILS(dunnock_session_prefill(session, std::string(80, 'a').c_str(), nullptr, monitor), CANCELLED, "");
  EXPECT_EQ(done, 16U);
  EXPECT_EQ(total, 80U);
  EXPECT_EQ(steps, 3U);
  EXPECT_TRUE(tokens_of(session).empty());

  const auto stream = made<dunnock_stream>(dunnock_session_chat, session, asking("Hi"), nullptr, monitor);
  const dunnock_result* result = nullptr;
  EXPECT_FAILS(dunnock_stream_finish(stream, &result), CANCELLED, "");
  ok(dunnock_session_prefill(session, "Hi", nullptr, nullptr));
  dunnock_model* model = nullptr;
  EXPECT_FAILS(dunnock_model_load("absent.gguf", nullptr, monitor, &model), CANCELLED, "");
}

TEST(Threads, ShareAModelAndGetTheSameAnswers) {
  const auto model = handle_of(babbler());
  const auto messages = asking("Hi");
  const auto ask = [&] { return answer(chatting(session_of(model), messages, seeded)); };
  std::vector<std::future<std::string>> answers(4);
  for (auto& one : answers) one = std::async(std::launch::async, ask);
  for (auto& one : answers) EXPECT_EQ(one.get(), ask());
}

TEST(OptionTable, ListsEveryOption) {
  const base::Json table = base::Json::parse(made<char>(dunnock_option_table).get());
  ASSERT_EQ(table.size(), option_table().size());
  std::map<std::string, std::string> kinds;
  for (const base::Json& row : table.items()) {
    kinds[row.at("name").as<std::string>()] = fmt::format("{} {}", row.get("group", ""), row.get("type", ""));
  }
  EXPECT_EQ(kinds["n"], "results integer");
  EXPECT_EQ(kinds["stop"], "generating list");
  EXPECT_EQ(kinds["top_p"], "sampling number");
  EXPECT_EQ(kinds["regex"], "constraint string");
  EXPECT_EQ(kinds["tools"], "chat document");
  EXPECT_EQ(kinds["thinking"], "chat boolean");
}

}  // namespace
}  // namespace dunnock::c_test
