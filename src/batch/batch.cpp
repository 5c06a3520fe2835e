#include "dunnock/batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <deque>
#include <system_error>
#include <utility>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "base/os/calendar.h"
#include "base/os/file.h"
#include "batch/job.h"
#include "batch/layout.h"
#include "batch/openai.h"
#include "batch/output.h"
#include "tasks/runtime.h"

namespace dunnock {
namespace batch {
namespace {

// Results wait for the rows before them. Past these limits, no row starts until a slow one has ended.
constexpr std::size_t most_pending_rows = 4096;
constexpr std::size_t most_pending_bytes = std::size_t{64} << 20;

RowReader open_rows(const BatchOptions& options) {
  const bool piped = options.input == "-";
  const std::shared_ptr<const base::File> file(
      new base::File(piped ? base::File::standard_input() : base::File::for_reading(options.input)));
  LineReader lines([file](std::span<char> buffer) { return file->read(buffer); }, file->path().string(), max_row_bytes);
  return {std::move(lines), format_of(options.input), RowPrompts(options).needed()};
}

std::string message_about(std::size_t line, std::string_view problem) {
  return fmt::format("line {}: {}", line, problem);
}

/// Throws if none of the rows could be run, which is a mistake in the command or in the whole file.
std::size_t count_rows(const BatchOptions& options, bool openai) {
  RowReader rows = open_rows(options);
  const RowPrompts prompts(options);
  std::size_t count = 0;
  bool usable = false;
  std::string first_error;
  while (std::optional<Row> row = rows.next()) {
    ++count;
    try {
      if (!usable && !openai && row->problem.empty()) prompts.messages(row->fields);
    } catch (const Error& error) {
      row->problem = error.what();
    }
    usable = usable || row->problem.empty();
    if (count == 1) first_error = message_about(row->line, row->problem);
  }
  if (count == 0) fail(ErrorKind::bad_file, "{} has no rows", rows.lines().name());
  if (!usable) fail(ErrorKind::bad_file, "no row of {} can be used: {}", rows.lines().name(), first_error);
  return count;
}

/// A hash of all that shapes a result beside its row, and of nothing that changes only the speed.
std::uint64_t hash_settings(const Model& model, const BatchOptions& options) {
  base::JsonWriter out;
  out.begin_array().value(model.fingerprint()).value(model.info().arithmetic).value(model.context_limit());
  if (model.adapter()) out.value(model.adapter()->id());
  out.array(model.end_tokens()).raw(sampling_to_json(resolve_sampling(model.generation_defaults())));
  for (const auto& [name, source] : model.chat_sources().templates) out.value(source);
  for (const auto& text : {options.prompt, options.system, options.template_source}) {
    out.raw(text ? base::json_quote(*text) : "null");
  }
  if (const auto& own = model.embedding_settings()) {
    const EmbedOptions& asked = options.embedding;
    out.value(static_cast<int>(own->pooling)).value(own->pools_prompt).value(own->lower_case).value(own->max_tokens);
    for (const auto& [name, prompt] : own->prompts) out.value(name).value(prompt);
    out.value(own->default_prompt_name)
        .value(asked.prompt_name)
        .value(asked.prompt.has_value())
        .value(asked.prompt.value_or(""));
    out.value(asked.dimensions)
        .value(asked.normalize.value_or(own->normalize))
        .value(asked.truncate)
        .value(asked.control_tokens);
  }
  OptionValues values = options.options;
  std::ranges::stable_sort(values, {}, &OptionValues::value_type::first);
  for (const auto& [name, json] : values) {
    if (name != "speculate") out.value(name).value(json);
  }
  return base::hash64(out.value(options.raw).end_array().text());
}

/// Whether the prompts would change from day to day.
bool needs_date(const Model& model, const BatchOptions& options) {
  const auto names_clock = [](const std::string& text) { return text.find("strftime_now") != std::string::npos; };
  if (options.raw || !model.capabilities().generate) return false;
  if (names_clock(read_options(options.options).chat_options().variables)) return false;
  if (options.template_source) return names_clock(*options.template_source);
  return std::ranges::any_of(model.chat_sources().templates,
                             [&](const auto& named) { return names_clock(named.second); });
}

std::string today() {
  const std::tm local = base::local_time();
  return fmt::format("{}-{:02}-{:02}", local.tm_year + 1900, local.tm_mon + 1, local.tm_mday);
}

/// Takes rows to the model, and their results to the output in order.
class Pipeline {
 public:
  Pipeline(RowReader& rows, Job& job, const Layout& layout, Output& output, std::uint64_t settings, std::string date)
      : rows_(rows), job_(job), layout_(layout), output_(output), settings_(settings), date_(std::move(date)) {}

  BatchSummary run(const Model& model, const ManyOptions& many, std::size_t total) {
    const auto write_and_report = [&] {
      write_finished();
      if (many.progress) many.progress(summary_.rows, total);
    };
    const auto next = [&]() -> std::unique_ptr<Work> {
      for (write_finished(); has_room(); write_finished()) {
        tasks::check_cancel(many.cancel, "the batch");
        const std::optional<Row> row = rows_.next();
        if (!row) break;
        if (std::unique_ptr<Work> work = start(*row)) return work;
      }
      return nullptr;
    };
    run_all(model, many, next, write_and_report);
    output_.finish();
    return summary_;
  }

 private:
  struct Pending {
    Frame frame = {};
    std::size_t line = 0;
    std::optional<std::string> outcome = {};
    std::string error = {};

    std::size_t bytes() const { return frame.opening.size() + (outcome ? outcome->size() : 0); }
  };

  bool has_room() const { return pending_.size() < most_pending_rows && pending_bytes_ < most_pending_bytes; }

  /// Null if the row needs no run of the model.
  std::unique_ptr<Work> start(const Row& row) {
    const std::string identity = fmt::format("{} {} {}", row.number, row.problem, row.fields.dump());
    Frame frame = layout_.frame(row, fmt::format("k{:016x}", base::hash64(identity, settings_)), date_);
    if (const Output::Found found = output_.match(frame); found != Output::Found::nothing) {
      ++summary_.rows;
      ++summary_.resumed;
      if (found == Output::Found::error) ++summary_.failed;
      return nullptr;
    }

    Pending& pending = pending_.emplace_back(Pending{.frame = std::move(frame), .line = row.line});
    pending_bytes_ += pending.bytes();
    try {
      if (!row.problem.empty()) throw Error(ErrorKind::bad_file, row.problem);
      std::unique_ptr<Work> work = job_.start(
          row, [this, &pending](const RowResult& result) { settle(pending, layout_.result(pending.frame, result)); });
      work->on_error = [this, &pending](const Error& error) { settle_error(pending, error); };
      return work;
    } catch (const Error& error) {
      settle_error(pending, error);
      return nullptr;
    }
  }

  void settle(Pending& pending, std::string outcome) {
    pending_bytes_ += outcome.size();
    pending.outcome = std::move(outcome);
  }

  void settle_error(Pending& pending, const Error& error) {
    pending.error = message_about(pending.line, error.what());
    // These are the machine's faults and not the row's, which may work in the next run.
    if (error.kind() == ErrorKind::out_of_memory || error.kind() == ErrorKind::io) {
      throw Error(error.kind(), pending.error);
    }
    settle(pending, layout_.error(error.kind(), pending.error));
  }

  void write_finished() {
    for (; !pending_.empty() && pending_.front().outcome; pending_.pop_front()) {
      const Pending& pending = pending_.front();
      output_.append(pending.frame.opening + *pending.outcome + pending.frame.closing);
      pending_bytes_ -= pending.bytes();
      ++summary_.rows;
      if (!pending.error.empty()) ++summary_.failed;
      if (summary_.first_error.empty()) summary_.first_error = pending.error;
    }
  }

  RowReader& rows_;
  Job& job_;
  const Layout& layout_;
  Output& output_;
  std::uint64_t settings_;
  std::string date_;
  std::deque<Pending> pending_;
  std::size_t pending_bytes_ = 0;
  BatchSummary summary_;
};

}  // namespace
}  // namespace batch

struct Batch::State {
  explicit State(BatchOptions given)
      : options(std::move(given)),
        rows(batch::open_rows(options)),
        openai(!options.prompt && batch::is_openai_line(rows.first_fields())),
        to_csv(batch::format_of(options.output) == batch::RowFormat::csv) {}

  BatchOptions options;
  batch::RowReader rows;
  bool openai;
  bool to_csv;
  std::size_t total = 0;
};

Batch::Batch(BatchOptions options) : state_(std::make_unique<State>(std::move(options))) {
  const BatchOptions& given = state_->options;
  batch::check_options(given, state_->openai);
  if (state_->openai && state_->to_csv) {
    fail(ErrorKind::invalid_argument, "the results of OpenAI's batch lines are JSON Lines, and cannot go into a CSV");
  }
  std::error_code ignored;
  if (std::filesystem::equivalent(given.input == "-" ? "/dev/stdin" : given.input, given.output, ignored)) {
    fail(ErrorKind::invalid_argument, "{} is the input: name another output", given.output.string());
  }
  if (given.input != "-" && std::filesystem::is_regular_file(given.input, ignored)) {
    state_->total = batch::count_rows(given, state_->openai);
  }
}

Batch::Batch(Batch&& other) noexcept = default;
Batch& Batch::operator=(Batch&& other) noexcept = default;
Batch::~Batch() = default;

BatchSummary Batch::run(const Model& model, const ManyOptions& many, const Model* draft) {
  if (!state_) fail(ErrorKind::invalid_argument, "a batch runs once: make another to resume");
  const std::unique_ptr<State> state = std::move(state_);
  const BatchOptions& options = state->options;
  std::unique_ptr<batch::Job> job = batch::make_job({model, options, draft}, state->openai);
  const bool dated = batch::needs_date(model, options);
  std::unique_ptr<batch::Layout> layout = state->openai ? batch::openai_layout() : batch::json_lines_layout();
  if (state->to_csv) layout = batch::csv_layout(state->rows, job->columns(), options.output, dated);
  batch::Output output(options.output, *layout);
  // Every row is told the day on which the output was begun, however long the run takes and whenever it resumes.
  const std::string date = dated ? output.first_date().value_or(batch::today()) : "";
  if (dated) job = batch::make_job({model, options, draft, date}, state->openai);
  batch::Pipeline pipeline(state->rows, *job, *layout, output, batch::hash_settings(model, options), date);
  return pipeline.run(model, many, state->total);
}

}  // namespace dunnock
