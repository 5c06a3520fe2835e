#include "serving/job.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "tasks/answers.h"
#include "tasks/prefill.h"

namespace dunnock::serving {

Job::Job(Floor& floor, Places::Ticket ticket, const tasks::Cancelled& cancelled)
    : floor_(floor), ticket_(ticket), cancelled_(cancelled), runtime_(floor.runtime) {
  floor_.places.enter(ticket_, cancelled_);
  ++floor_.reading;
  runtime_.executor = this;
  runtime_.chunk = fair_chunk();
}

Job::~Job() {
  --(decoding_ ? floor_.decoding : floor_.reading);
  floor_.places.leave(ticket_, giving_way_);
}

/// Those who read split one chunk between them, and a small one while anybody waits for a next token.
std::size_t Job::fair_chunk() const {
  constexpr std::size_t least_worth_a_run = 16;
  const std::size_t whole = std::min(floor_.runtime.chunk, floor_.decoding > 0 ? floor_.shared_chunk : SIZE_MAX);
  const std::size_t share = std::max(whole / floor_.reading, std::min(whole, least_worth_a_run));
  return before_parting_ > 0 ? std::min(share, before_parting_) : share;
}

void Job::start_decoding() {
  decoding_ = true;
  ++floor_.decoding;
  --floor_.reading;
  runtime_.chunk = floor_.runtime.chunk;
}

Prefix Job::read(std::span<const Token> prompt, std::optional<std::size_t> top) {
  Prefix prefix = floor_.cache.find(prompt, top);
  cached_tokens_ = prefix.context.sequence->size();
  // A recurrent state can be resumed only where a chunk ended, so one ends where this prompt parts from the others.
  before_parting_ = prefix.shared - cached_tokens_;
  runtime_.chunk = fair_chunk();
  const bool whole = top ? catch_up_scoring(prefix) : tasks::catch_up(runtime_, prefix.context, cancelled_);
  // Also a part: a client that gave up on a long prompt often sends it again.
  floor_.cache.keep(prefix);
  if (!whole) fail(ErrorKind::cancelled, "the request was cancelled");
  return prefix;
}

/// As `tasks::catch_up`, asking at each token about the next.
bool Job::catch_up_scoring(Prefix& prefix) {
  while (!cancelled_()) {
    const std::span<const Token> backlog = prefix.context.backlog();
    if (backlog.size() <= 1) return true;
    std::vector<Query> queries(std::min(backlog.size() - 1, runtime_.chunk));
    for (std::size_t i = 0; i < queries.size(); ++i) {
      queries[i] = {.index = i, .logprobs = true, .targets = backlog.subspan(i + 1, 1), .top = prefix.top};
    }
    Run run = {prefix.context.sequence.get(), backlog.first(queries.size()), queries};
    forward({&run, 1});
    for (Query& query : queries) {
      Answer& answer = tasks::checked_answer(runtime_, query);
      prefix.scores.push_back({answer.target_logprobs.front(), std::move(answer.top)});
    }
  }
  return false;
}

void Job::forward(std::span<Run> batch) {
  for (;;) {
    const std::size_t departures = floor_.places.departures();
    try {
      floor_.runtime.executor->forward(batch);
      break;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory || !find_memory(departures)) throw;
    }
  }
  for (const Run& run : batch) floor_.computed_tokens += run.tokens.size();
  before_parting_ -= std::min(before_parting_, batch.front().tokens.size());
  if (!decoding_) runtime_.chunk = fair_chunk();
}

/// Returns whether another try could succeed.
bool Job::find_memory(std::size_t departures) {
  if (floor_.cache.drop_oldest()) return true;
  const Places::Remedy remedy = floor_.places.wait_for_memory(ticket_, departures, cancelled_);
  // Others may have added to the cache during the wait.
  if (remedy == Places::Remedy::retry || floor_.cache.drop_oldest()) return true;
  if (remedy == Places::Remedy::none) return false;
  giving_way_ = true;
  throw GiveWay();
}

}  // namespace dunnock::serving
