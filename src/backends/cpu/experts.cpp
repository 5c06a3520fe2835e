#include "backends/cpu/experts.h"

#include <algorithm>
#include <functional>

#include "backends/cpu/projection.h"

namespace dunnock::cpu {
namespace {

constexpr std::size_t block_groups = block_columns / group_rows;

/// The fewest parts into which to cut `groups`, so that the sums of `tokens` tokens over a part stay in the cache.
std::size_t cached_parts(std::size_t groups, std::size_t tokens) {
  constexpr std::size_t cached_sums = 8192;
  return base::divide_up(groups * tokens, cached_sums);
}

}  // namespace

ExpertMixer::ExpertMixer(Machine& machine, Weights& weights)
    : machine_(machine), weights_(weights), gathered_(machine.pool.capacity()) {}

void ExpertMixer::run(const backends::steps::MixExperts& step, std::size_t tokens, const Rows<float>& residual,
                      const Rows<float>& branch) {
  route(step, tokens, residual);
  active_.clear();
  used_.clear();
  for (std::size_t expert = 0; expert < step.settings.networks.size(); ++expert) {
    const Span rows = routes_.rows_of(expert);
    if (rows.begin < rows.end) active_.push_back({weights_[used_.emplace_back(step.network(expert))], rows});
  }
  weights_.use(used_, machine_.pool);
  activate(step.settings.networks[0].activation);
  if (active_[0].matrices[0].squares != nullptr) measure();
  if (!step.shared) return sum_downs(branch);
  sums_.reset(tokens, padded(step.before.weight.size()));
  sum_downs(sums_);
  add_to_shared(step.settings, branch);
}

void ExpertMixer::route(const backends::steps::MixExperts& step, std::size_t tokens, const Rows<float>& residual) {
  const std::size_t width = step.before.weight.size();
  const backends::Fault not_finite = {backends::Fault::Kind::not_finite, step.part};
  router_input_.reset(tokens, weights_[step.router]);
  input_.reset(tokens, weights_[step.network(0)].first(2));  // All experts take their input in the same forms.
  machine_.each_token(tokens, [&](std::size_t token, std::size_t thread) {
    float* x = machine_.scratch(thread, width);
    if (!normalize(machine_.rows, step.before, residual[token], x)) report(not_finite);
    input_.set(machine_.rows, token, 0, width, x);
    if (&step.before_router != &step.before) normalize(machine_.rows, step.before_router, residual[token], x);
    router_input_.set(machine_.rows, token, 0, width, x);
  });
  project(machine_, weights_[step.router], router_input_, scores_);
  if (!routes_.choose(machine_, step.settings.router, tokens, scores_)) report(not_finite);
}

void ExpertMixer::activate(models::Activation activation) {
  const std::size_t threads = machine_.pool.size();
  const std::size_t groups = active_[0].matrices[0].groups();
  hidden_.reset(routes_.size(), active_[0].matrices.last(1));

  // Experts are cut only as far as the cache and the threads ask for, since long stretches of weights stream best.
  const std::size_t shared_parts = threads == 1 ? 1 : base::divide_up(4 * threads, active_.size());
  tasks_.clear();
  for (const Active& expert : active_) {
    const std::size_t wanted = std::max(shared_parts, cached_parts(2 * groups, expert.tokens()));
    const Cut cut = {groups, block_groups, std::min(wanted, base::divide_up(groups, block_groups))};
    for (std::size_t part = 0; part < cut.parts; ++part) tasks_.push_back({&expert, cut[part]});
  }
  // The largest go first, so that the threads end together.
  std::ranges::sort(tasks_, std::greater(),
                    [](const Task& task) { return task.expert->tokens() * (task.groups.end - task.groups.begin); });

  machine_.pool.run(
      tasks_.size(),
      [&](std::size_t index, std::size_t thread) {
        const auto& [expert, own_groups] = tasks_[index];
        const Matrices matrices = expert->matrices.first(2);
        const bool has_all = expert->tokens() == input_.tokens();
        if (!has_all) gathered_[thread].gather(input_, matrices, routes_.tokens(expert->rows));
        gate_up_part(machine_, thread, matrices, activation, has_all ? input_ : gathered_[thread], own_groups,
                     {0, expert->tokens()}, hidden_, expert->rows.begin);
      },
      base::Deal::Order::in_turns);
}

void ExpertMixer::measure() const {
  for (const auto& [matrices, rows] : active_) {
    for (const std::size_t token : routes_.tokens(rows)) measure_inputs(matrices.first(2), input_, {token, token + 1});
    measure_inputs(matrices.last(1), hidden_, rows);
  }
}

// A task takes some of the outputs through every expert in turn. So each sum has its terms in the order of the experts,
// and no expert's result is kept.
void ExpertMixer::sum_downs(const Rows<float>& sums) {
  const std::size_t threads = machine_.pool.size();
  const std::size_t tokens = input_.tokens();
  const PackedMatrix& shape = active_[0].matrices.back();
  const std::size_t wanted = base::round_up(cached_parts(shape.groups(), tokens), threads);
  const Cut cut = {shape.groups(), block_groups, std::min(wanted, base::divide_up(shape.groups(), block_groups))};
  machine_.pool.run(cut.parts, [&](std::size_t part, std::size_t thread) {
    const Span groups = cut[part];
    const std::size_t first = groups.begin * group_rows;
    const std::size_t count = std::min(shape.rows, groups.end * group_rows) - first;
    const std::size_t stride = ((groups.end - groups.begin) | 1U) * group_rows;
    float* results = machine_.scratch(thread, (tokens + spare_tokens) * stride);
    for (std::size_t token = 0; token < tokens; ++token) std::fill_n(sums[token] + first, count, 0.0F);
    for (const auto& [matrices, rows] : active_) {
      multiply(machine_, matrices.back(), groups, hidden_, rows, results, stride);
      for (std::size_t row = rows.begin; row < rows.end; ++row) {
        const float* result = results + (row - rows.begin) * stride;
        machine_.rows.add(sums[routes_.token(row)] + first, result, routes_.weight(row), count);
      }
    }
  });
}

void ExpertMixer::add_to_shared(const models::Experts& settings, const Rows<float>& branch) {
  const std::size_t width = active_[0].matrices.back().rows;
  machine_.each_token(input_.tokens(), [&](std::size_t token, std::size_t /*thread*/) {
    if (settings.norms) {
      normalize(machine_.rows, settings.norms->after, sums_[token], sums_[token]);
      normalize(machine_.rows, settings.norms->after_shared, branch[token], branch[token]);
    }
    if (settings.shared_gate) {
      float gate = 1;
      machine_.rows.gate(&gate, scores_[token] + padded(settings.networks.size()), 1);
      machine_.rows.scale(branch[token], gate, width);
    }
    machine_.rows.add(branch[token], sums_[token], 1, width);
  });
}

}  // namespace dunnock::cpu
