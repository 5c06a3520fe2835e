#include "tasks/fixtures.h"

namespace dunnock::test {
namespace {

const DecodeOptions six_tokens = {.max_tokens = 6, .candidates = 2, .seed = 1, .speculate = Speculation::off};

TEST(Stream, GivesThePiecesOfDecodeAndRunsOnlyWhenRead) {
  const Scripted model = scripted(babble_letters());
  Session blocking = model.after("abc");
  const Streamed expected = decode_both_ways(blocking, six_tokens);

  Session session = model.after("a");
  const std::size_t calls = model.executor->forward_calls();
  DecodeStream stream = session.stream("bc", six_tokens);
  EXPECT_FALSE(stream.poll());
  EXPECT_FALSE(stream.done());
  EXPECT_EQ(model.executor->forward_calls(), calls);

  std::vector<Piece> pieces = {*stream.next()};
  EXPECT_EQ(model.executor->forward_calls(), calls + 2);
  while (const auto piece = stream.next()) pieces.push_back(*piece);
  EXPECT_EQ(pieces, expected.pieces);
  EXPECT_TRUE(acts_as_fresh(session, blocking.tokens()));
  const Generation generation = stream.finish();
  EXPECT_EQ(generation.candidates, expected.candidates);
  EXPECT_EQ(generation.timing.prefill_tokens, 3);
}

TEST(Stream, KeepsWhatWasReadWhenCancelledAndNothingWhenDropped) {
  Session session = scripted(babble_letters()).after("abc");
  {
    DecodeStream dropped = session.stream("de", {});
    dropped.next();
    EXPECT_ERROR(session.prefill("x"), invalid_argument, "open stream");
    EXPECT_ERROR(session.rewind(0), invalid_argument, "open stream");
    EXPECT_ERROR(session.stream(), invalid_argument, "open stream");
  }
  EXPECT_TRUE(acts_as_fresh(session, {'a', 'b', 'c'}));

  DecodeStream stream = session.stream();
  const Piece first = *stream.next();
  stream.cancel();
  EXPECT_EQ(stream.finish().candidates[0].finish_reason, FinishReason::cancelled);
  EXPECT_TRUE(acts_as_fresh(session, joined({'a', 'b', 'c'}, first.tokens)));
}

TEST(Stream, FreesItsSessionWhenItThrowsAndThenThrowsAgain) {
  Session session = scripted(babble_letters()).after("abc");
  DecodeStream stream = session.stream("de", {});
  stream.cancel();
  EXPECT_ERROR(stream.next(), cancelled, "prefill");
  EXPECT_ERROR(stream.finish(), cancelled, "prefill");
  session.prefill("d");
  EXPECT_TRUE(acts_as_fresh(session, {'a', 'b', 'c', 'd'}));
}

TEST(Checkpoint, UndoesSeveralCallsOfItsOwnSession) {
  Session session = scripted(babble_letters()).after("abc");
  const Generation generation = session.decode(six_tokens);
  const Session::Checkpoint checkpoint = session.checkpoint(2);
  session.rewind(1);
  session.prefill("xyz");
  session.restore(checkpoint);
  session.choose(1);
  EXPECT_TRUE(acts_as_fresh(session, joined({'a', 'b', 'c'}, generation.candidates[1].tokens)));
  EXPECT_ERROR(session.fork().restore(checkpoint), invalid_argument, "not one of this session");
}

}  // namespace
}  // namespace dunnock::test
