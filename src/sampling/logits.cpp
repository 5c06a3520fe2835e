#include "dunnock/logits.h"

#include "base/fail.h"
#include "sampling/pipeline.h"

namespace dunnock {
namespace {

using sampling::Pipeline;

struct Shape {
  std::size_t rows = 0;
  std::size_t columns = 0;
};

Shape shape_of(const LogitRows& rows) {
  const std::size_t size = std::visit([](auto values) { return values.size(); }, rows.values);
  if (rows.vocabulary_size == 0) return {.rows = 1, .columns = size};
  if (size % rows.vocabulary_size != 0) {
    fail(ErrorKind::invalid_argument, "{} logits do not make whole rows of {}", size, rows.vocabulary_size);
  }
  return {.rows = size / rows.vocabulary_size, .columns = rows.vocabulary_size};
}

void require_size(const char* name, std::size_t size, std::size_t wanted) {
  if (size != wanted) fail(ErrorKind::invalid_argument, "the logits call for {} {}, not {}", wanted, name, size);
}

/// Calls `work(pipeline, row, index)` for each row. In a batch, an error says which row it came from.
template <class Work>
void for_each_row(const LogitRows& rows, Shape shape, Work work) {
  Pipeline& pipeline = Pipeline::local();
  for (std::size_t index = 0; index < shape.rows; ++index) {
    const auto read = [&](auto values) { return pipeline.read(values.subspan(index * shape.columns, shape.columns)); };
    try {
      work(pipeline, std::visit(read, rows.values), index);
    } catch (const Error& error) {
      if (shape.rows == 1) throw;
      fail(error.kind(), "row {}: {}", index, error.what());
    }
  }
}

template <class DrawOf>
void filter_rows(const LogitRows& rows, DrawOf draw_of, std::span<float> filtered) {
  const Shape shape = shape_of(rows);
  require_size("filtered values", filtered.size(), shape.rows * shape.columns);
  for_each_row(rows, shape, [&](Pipeline& pipeline, const sampling::Row& row, std::size_t index) {
    pipeline.filter(row, draw_of(index), filtered.subspan(index * shape.columns, shape.columns));
  });
}

template <class DrawOf>
void sample_rows(const LogitRows& rows, DrawOf draw_of, std::span<Sample> samples) {
  const Shape shape = shape_of(rows);
  require_size("samples", samples.size(), shape.rows);
  for_each_row(rows, shape, [&](Pipeline& pipeline, const sampling::Row& row, std::size_t index) {
    samples[index] = pipeline.sample(row, draw_of(index));
  });
}

}  // namespace

void filter(const LogitRows& rows, std::span<const Draw> draws, std::span<float> filtered) {
  require_size("draws", draws.size(), shape_of(rows).rows);
  filter_rows(rows, [&](std::size_t index) { return draws[index]; }, filtered);
}

void filter(const LogitRows& rows, const Draw& draw, std::span<float> filtered) {
  filter_rows(rows, [&](std::size_t) { return draw; }, filtered);
}

void sample(const LogitRows& rows, std::span<const Draw> draws, std::span<Sample> samples) {
  require_size("draws", draws.size(), shape_of(rows).rows);
  sample_rows(rows, [&](std::size_t index) { return draws[index]; }, samples);
}

void sample(const LogitRows& rows, const Draw& draw, std::span<Sample> samples) {
  const auto draw_of = [&](std::size_t index) {
    Draw own = draw;
    own.candidate += index;
    return own;
  };
  sample_rows(rows, draw_of, samples);
}

Sample sample(const LogitRows& row, const Draw& draw) {
  Sample result;
  sample(row, draw, {&result, 1});
  return result;
}

}  // namespace dunnock
