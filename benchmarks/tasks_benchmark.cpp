// Measures scoring, candidates and speculation on a real chat model in Q8_0. The two sides of a comparison run in
// turns, and each figure is a median. The exit status is 1 if a target is missed.
//
// Usage: tasks_benchmark MODEL [PART [DRAFT_MODEL]]
// PART is all, score, memory, edit, quote, schema, open-greedy or open-sampled.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dunnock/dunnock.h"
#include "timing.h"

namespace {

using namespace dunnock;

constexpr std::uint64_t rounds = 7;

constexpr std::string_view code = R"(def summarize(birds, minimum_count):
    totals = {}
    for bird in birds:
        if bird.count < minimum_count:
            continue
        totals[bird.species] = totals.get(bird.species, 0) + bird.count
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    lines = []
    for species, count in ranked:
        lines.append(f"{species}: {count}")
    return "\n".join(lines)
)";

constexpr std::string_view passage =
    "The dunnock is a small brown and grey bird that creeps along the foot of hedges, flicking its wings as it goes. "
    "It feeds on the ground, taking beetles and spiders in summer and small seeds in winter. Its nest is a neat cup of "
    "twigs and moss, low in a bush, and holds four or five bright blue eggs. The song is a thin, hurried warble, often "
    "given from the top of a shrub on mild days from January onwards.";

constexpr std::string_view schema = R"({
  "type": "object",
  "properties": {
    "common_name_in_english": {"type": "string", "maxLength": 20},
    "usual_number_of_eggs": {"type": "integer", "minimum": 0, "maximum": 20},
    "feeds_on_the_ground": {"type": "boolean"},
    "builds_nest_in_bushes": {"type": "boolean"},
    "main_food_in_summer": {"enum": ["insects", "seeds", "fruit"]},
    "main_food_in_winter": {"enum": ["insects", "seeds", "fruit"]},
    "first_month_of_singing": {"type": "integer", "minimum": 1, "maximum": 12},
    "is_brightly_coloured": {"type": "boolean"}
  },
  "required": ["common_name_in_english", "usual_number_of_eggs", "feeds_on_the_ground", "builds_nest_in_bushes",
               "main_food_in_summer", "main_food_in_winter", "first_month_of_singing", "is_brightly_coloured"],
  "additionalProperties": false
})";

struct Request {
  std::string_view name;
  std::string message;
  DecodeOptions options;
  double target = 0;  ///< The least speed-up by lookup.
};

std::vector<Request> requests() {
  const DecodeOptions greedy = {.max_tokens = 128, .temperature = 0.0F};
  const DecodeOptions constrained = {.temperature = 0.0F, .constraint = json_schema_constraint(schema)};
  const std::string story = "Write a story about a lighthouse keeper.";
  return {
      {"edit", fmt::format("Rename the function to report:\n\n```python\n{}```", code), greedy, 2},
      {"quote", fmt::format("Repeat this text word for word:\n\n{}", passage), greedy, 2},
      {"schema", fmt::format("{}\n\nDescribe the bird in JSON.", passage), constrained, 1.5},
      {"open-greedy", story, greedy, 0.97},
      {"open-sampled", story, {.max_tokens = 128, .temperature = 0.7F}, 0.97},
  };
}

Session after_message(const Model& model, const std::string& text) {
  const Message message = {.content = text};
  Session session = model.session();
  session.prefill(chat_template(model).render({&message, 1}).encode(*model.tokenizer()));
  return session;
}

/// Ends a line of the report, and returns `met`.
bool verdict(bool met, std::string_view relation, double target) {
  fmt::print("; target {} {}x: {}\n", relation, target, met ? "met" : "missed");
  return met;
}

bool measure_score(const Model& model) {
  const Session session = after_message(model, "Write a story.");
  const DecodeOptions options = {.max_tokens = 256, .seed = 1, .ignore_stops = true, .speculate = Speculation::off};
  std::vector<double> decoding;
  std::vector<double> scoring;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    const Generation generation = session.fork().decode(options);
    decoding.push_back(generation.timing.decode_seconds);
    scoring.push_back(seconds_of([&] { session.score({generation.candidates[0].tokens}); }));
  }
  const double ratio = median(decoding) / median(scoring);
  fmt::print("{:<12} 256 tokens decode in {:.2f} s and score in {:.2f} s: {:.2f}x", "score", median(decoding),
             median(scoring), ratio);
  return verdict(ratio >= 3, "at least", 3);
}

bool measure_memory(const Model& model) {
  const auto peak_megabytes = [&](std::size_t candidates) {
    Session session = model.session();
    session.prefill(std::vector<Token>(1000, model.tokenize("bird").at(0)));
    std::size_t peak = 0;
    session.decode({.max_tokens = 32, .candidates = candidates, .seed = 1, .ignore_stops = true},
                   [&](const Piece&) { peak = std::max(peak, model.kv_bytes()); });
    return static_cast<double>(peak) / 1e6;
  };
  const double one = peak_megabytes(1);
  const double eight = peak_megabytes(8);
  fmt::print("{:<12} 32 tokens after 1,000 take {:.1f} MB of KV for 1 candidate and {:.1f} MB for 8: {:.2f}x", "memory",
             one, eight, eight / one);
  return verdict(eight < 2 * one, "below", 2);
}

bool measure_speculation(const Model& model, const Request& request, const Model* draft) {
  Session session = after_message(model, request.message);
  // The draft model reads the prompt before the clock starts, as the model has.
  session.decode({.max_tokens = 0, .draft = draft});
  std::vector<double> plain_rates;
  std::vector<double> ratios;
  Timing total;
  for (std::uint64_t round = 0; round < rounds; ++round) {
    const auto decode = [&](bool speculate) {
      DecodeOptions options = request.options;
      options.seed = round;
      options.speculate = speculate ? Speculation::lookup : Speculation::off;
      options.draft = speculate ? draft : nullptr;
      return session.fork().decode(options);
    };
    Generation plain = decode(round % 2 != 0);
    Generation fast = decode(round % 2 == 0);
    if (round % 2 != 0) std::swap(plain, fast);
    if (plain.candidates != fast.candidates) throw Error(ErrorKind::bad_output, "speculation changed the answer");
    plain_rates.push_back(plain.timing.decode_tokens_per_s());
    ratios.push_back(plain.timing.decode_seconds / fast.timing.decode_seconds);
    total.decode_tokens += fast.timing.decode_tokens;
    total.drafted_tokens += fast.timing.drafted_tokens;
    total.accepted_tokens += fast.timing.accepted_tokens;
  }
  const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
  fmt::print("{:<12} {} tokens at {:.0f}/s; {} of {} guesses right: {:.2f}x ({:.2f} to {:.2f})", request.name,
             total.decode_tokens / rounds, median(plain_rates), total.accepted_tokens / rounds,
             total.drafted_tokens / rounds, median(ratios), *least, *most);
  if (draft == nullptr) return verdict(median(ratios) >= request.target, "at least", request.target);
  fmt::print("\n");
  return true;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4)
    throw Error(ErrorKind::invalid_argument, "usage: tasks_benchmark MODEL [PART [DRAFT_MODEL]]");
  const std::string_view part = argc > 2 ? argv[2] : "all";
  const Model model = Model::load(argv[1], {.quantize = Quantize::q8_0});
  std::optional<Model> draft;
  if (argc > 3) draft = Model::load(argv[3], {.quantize = Quantize::q8_0});
  fmt::print("{} in Q8_0, {} on {} threads\n", model.name(), model.info().isa, model.info().threads);

  std::vector<bool> met;
  const auto wanted = [&](std::string_view name) { return part == "all" || part == name; };
  if (wanted("score")) met.push_back(measure_score(model));
  if (wanted("memory")) met.push_back(measure_memory(model));
  for (const Request& request : requests()) {
    if (wanted(request.name)) met.push_back(measure_speculation(model, request, draft ? &*draft : nullptr));
  }
  if (met.empty()) throw Error(ErrorKind::invalid_argument, fmt::format("there is no part \"{}\"", part));
  return std::count(met.begin(), met.end(), false) == 0 ? 0 : 1;
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
