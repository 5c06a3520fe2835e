#include "dunnock/scheduler.h"
#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

const Recipe words = {.tokenizer = {.pieces = {" Par", " Pan", "is", "an"}}};

TEST(Healing, LetsTheModelChooseTheTokenThatThePromptEndsIn) {
  const Scripted model = reciting({" Paris", "."}, words);
  for (const std::string end : {" ", " P", " Par", " Pari"}) {
    Session session = model.after("in" + end);
    const Generation generation = session.decode({.token_healing = true});
    EXPECT_EQ(end + generation.text(), " Paris.");
    EXPECT_EQ(generation.prompt_tokens, 2);
    EXPECT_TRUE(acts_as_fresh(session, joined({'i', 'n'}, generation.candidates[0].tokens)));
    session.rewind(2);
    EXPECT_EQ(session.score({generation.candidates[0].tokens})[0].logprobs, generation.candidates[0].logprobs);
  }
  EXPECT_EQ(model.after("in Par").decode().text(), " Paris.") << "only on request";
}

TEST(Healing, CutsThePromptBeforeItIsComputed) {
  const Scripted model = reciting({" Paris", "."}, words);
  const DecodeOptions options = {.max_tokens = 1, .token_healing = true};
  EXPECT_EQ(model.model.generate("in Pari", options).text(), "s");
  EXPECT_EQ(Scheduler(model.model).generate({model.model.tokenize("in Pari"), options}).result.text(), "s");
  EXPECT_EQ(model.executor->tokens_computed(), 4);
}

TEST(Healing, BytesThatAreSpelledAgainMatchNoStopAndCountAgainstNoLimit) {
  const Scripted model = reciting({" ", "P", "a", "r", "k", "s"}, {.tokenizer = {.pieces = {" Par", " Paris"}}});
  std::vector<Piece> pieces;
  const Generation generation = model.after("in Par").decode(
      {.max_tokens = 2, .stop = {"P", "rk"}, .stop_tokens = {{'a'}}, .token_healing = true},
      [&](const Piece& piece) { pieces.push_back(piece); });
  EXPECT_EQ(generation.text(), "ks");
  EXPECT_EQ(generation.candidates[0].tokens.size(), 6);
  EXPECT_EQ(generation.candidates[0].finish_reason, FinishReason::length);
  ASSERT_EQ(pieces.size(), 2);
  EXPECT_EQ(pieces[0].healed_bytes, 4);
  EXPECT_EQ(pieces[1].healed_bytes, 0);
}

TEST(Healing, AConstraintSeesOnlyTheNewBytes) {
  const Scripted model = reciting({" Paris", "."}, words);
  const auto continued = [&](const Strings& sentences) {
    return model.after("in P").decode({.seed = 1, .constraint = one_of(sentences), .token_healing = true});
  };
  const Generation fitting = continued({"aris.", "ort."});
  EXPECT_EQ(fitting.text(), "aris.");
  EXPECT_EQ(fitting.candidates[0].tokens.front(), model.tokenizer->id(" Paris"));
  EXPECT_EQ(continued({"arma."}).text(), "arma.");
}

TEST(Healing, LeavesControlTokensTheFirstTokenAndWholeTokens) {
  const Scripted model = reciting({"x"}, {.tokenizer = {.pieces = {"<s>x", "ab"}}});
  for (const Tokens& prompt : {Tokens{'a', begin_token}, Tokens{'a'}, Tokens{'a', 'c'}}) {
    EXPECT_EQ(model.model.session().stream(prompt, {.token_healing = true}).finish().prompt_tokens, prompt.size());
  }
  EXPECT_EQ(model.after("ca").decode({.max_tokens = 0, .token_healing = true}).prompt_tokens, 2);
}

}  // namespace
}  // namespace dunnock::test
