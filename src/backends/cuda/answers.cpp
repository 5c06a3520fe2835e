#include "backends/cuda/answers.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "base/math.h"
#include "dunnock/error.h"
#include "sampling/answer.h"
#include "sampling/pipeline.h"
#include "sampling/random.h"

namespace dunnock::cuda {
namespace {

sampling::Weighting weighting_at(float temperature) { return sampling::Row().weighting(temperature); }

}  // namespace

void Answerer::answer(std::span<Query* const> queries, const float* logits, int stride) {
  questions_.host.clear();
  edits_.host.clear();
  masks_.host.clear();
  entries_.host.clear();
  for (const Query* query : queries) questions_.host.push_back(ask(*query));
  replies_.host.resize(queries.size());
  launch(stream_, Sampling{
                      .count = questions_.size(),
                      .vocabulary = static_cast<int>(vocabulary_),
                      .logits = logits,
                      .stride = stride,
                      .questions = questions_.upload(stream_),
                      .edits = edits_.upload(stream_),
                      .masks = masks_.upload(stream_),
                      .entries = entries_.upload(stream_),
                      .replies = replies_.device.reserve(queries.size()),
                      .scratch = scratch_.data(),
                  });
  replies_.download(stream_);
  entries_.download(stream_);

  for (std::size_t i = 0; i < queries.size(); ++i) {
    const Question& question = questions_.host[i];
    if ((question.draws || question.logprobs) && !replies_.host[i].failed) {
      fill(*queries[i], question, replies_.host[i]);
    } else {
      row_.resize(vocabulary_);
      row_staging_.download(stream_, row_.data(), logits + i * stride, vocabulary_ * sizeof(float));
      sampling::answer(*queries[i], row_);
    }
  }
}

bool Answerer::fits_the_device(const Query& query) const {
  if (query.logits || vocabulary_ > sampling::max_vocabulary_size) return false;
  if (!std::isfinite(query.temperature) || query.temperature <= 0) return false;
  try {
    if (query.draw && query.draw->options != nullptr) validate(*query.draw->options, vocabulary_);
  } catch (const Error&) {
    return false;
  }
  return std::ranges::all_of(query.targets, [&](Token target) { return has_logit(target); });
}

Question Answerer::ask(const Query& query) {
  Question question;
  if (!fits_the_device(query)) return question;
  if (query.logprobs) {
    question.logprobs = true;
    question.logprob_weighting = weighting_at(query.temperature);
    question.targets = {entries_.size(), static_cast<int>(query.targets.size())};
    for (const Token target : query.targets) entries_.host.push_back({target});
    question.top = {entries_.size(), static_cast<int>(std::min(query.top, vocabulary_))};
    entries_.host.resize(question.top.first + question.top.count);
  }
  if (query.draw) ask_for_draw(*query.draw, question);
  return question;
}

void Answerer::ask_for_draw(const Draw& draw, Question& question) {
  static const SamplingOptions defaults;
  const SamplingOptions& options = draw.options != nullptr ? *draw.options : defaults;
  question.draws = true;
  question.mask = {masks_.size(), static_cast<int>(draw.allowed.size())};
  masks_.host.insert(masks_.host.end(), draw.allowed.begin(), draw.allowed.end());

  const int first = edits_.size();
  for (const auto& [token, bias] : options.logit_bias) edits_.host.push_back({.token = token, .addend = bias});
  if (sampling::penalizes(options)) add_penalties(options, draw);
  sampling::for_each_repeat(options.no_repeat_ngram, draw, [&](Token token) {
    if (has_logit(token)) edits_.host.push_back({.token = token, .addend = sampling::banned});
  });
  std::ranges::stable_sort(edits_.host.begin() + first, edits_.host.end(), {}, &Edit::token);
  question.edits = {first, edits_.size() - first};

  question.greedy = options.temperature == 0;
  if (question.greedy) return;
  question.weighting = weighting_at(options.temperature);
  question.top_k = options.top_k;
  question.top_p = options.top_p;
  question.min_p_offset =
      options.min_p > 0 ? base::log(options.min_p) * std::numbers::log2e / question.weighting.scale : sampling::banned;
  question.fraction = sampling::random_fraction(draw.seed, draw.candidate, draw.position);
}

void Answerer::add_penalties(const SamplingOptions& options, const Draw& draw) {
  std::unordered_map<Token, int> generated;
  sampling::for_each_count(draw, [&](Token token, std::uint32_t count) {
    if (has_logit(token)) generated[token] += static_cast<int>(count);
  });
  for (const auto& [token, count] : generated) {
    const float penalty = options.presence_penalty + options.frequency_penalty * static_cast<float>(count);
    edits_.host.push_back({token, options.repetition_penalty, count > 0 ? -penalty : 0});
  }
}

void Answerer::fill(Query& query, const Question& question, const Reply& reply) {
  Answer& answer = query.answer;
  answer = {.drawn = reply.drawn.token};
  if (!query.logprobs) return;
  const sampling::LogSoftmax logprob = {reply.greedy.logit, query.temperature,
                                        base::log(static_cast<double>(reply.total) / sampling::unit_mass)};
  const auto entries = [&](Range range) { return std::span(entries_.host).subspan(range.first, range.count); };
  answer.greedy = reply.greedy.token;
  if (query.draw) answer.drawn_logprob = logprob(reply.drawn.logit);
  for (const Entry& target : entries(question.targets)) answer.target_logprobs.push_back(logprob(target.logit));
  std::ranges::stable_sort(entries(question.top), std::greater(), &Entry::logit);
  for (const auto& [token, logit] : entries(question.top)) {
    if (logit != sampling::banned) answer.top.push_back({token, logprob(logit)});
  }
}

}  // namespace dunnock::cuda
