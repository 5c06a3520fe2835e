#include "dunnock/batch.h"

#include <gtest/gtest.h>

#include <atomic>
#include <sstream>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/os/append_file.h"
#include "base/text_file.h"
#include "batch/models.h"
#include "support/errors.h"
#include "support/files.h"

namespace dunnock {
namespace {

using base::Json;
using test::Scripted;

const std::string table = "id,text\n1,\"one\n\"\"two\"\"\"\n2,\n3,=three\n";
const std::string requests =
    R"({"custom_id": "a", "url": "/v1/chat/completions", "body": {"messages": [{"role": "user", "content": "Hi"}]}})"
    "\n{broken\n"
    R"({"custom_id": "c", "url": "/v1/completions", "body": {"prompt": "Hi", "max_tokens": 2}})";

class BatchTest : public ::testing::Test {
 protected:
  BatchOptions options(std::string_view name, std::string_view input, std::string_view output = "out.jsonl") const {
    return {.input = folder.write(name, input), .output = folder / output};
  }

  std::string run(const BatchOptions& given, const ManyOptions& many = {}) {
    summary = Batch(given).run(scripted.model, many);
    return base::read_file(given.output);
  }

  std::vector<Json> run_to_json(const BatchOptions& given) {
    std::istringstream output(run(given));
    std::vector<Json> rows;
    for (std::string line; std::getline(output, line);) rows.push_back(Json::parse(line));
    return rows;
  }

  test::TempDir folder;
  Scripted scripted{test::chatter};
  BatchSummary summary;
};

TEST_F(BatchTest, AnswersEachRowInOrderAsASingleChatWould) {
  std::string input = "text\n";
  for (int i = 1; i <= 40; ++i) input += (i == 7 ? std::string(700, 'x') : "row " + std::to_string(i)) + "\n";
  BatchOptions given = options("in.csv", input);
  given.prompt = "Sort this: {text}";
  const std::vector<Json> rows = run_to_json(given);
  ASSERT_EQ(rows.size(), 40U);
  for (std::size_t i = 1; i <= rows.size(); ++i) {
    const Json& row = rows[i - 1];
    EXPECT_EQ(row.at("row").as_uint(), i);
    if (i == 7) continue;
    const Reply reply = Conversation(scripted.model).send("Sort this: row " + std::to_string(i), {.seed = i});
    EXPECT_EQ(row.at("text").as_string(), reply.text());
  }
  EXPECT_TRUE(rows[6].at("error").as_string().starts_with("line 8: the prompt has "));
  EXPECT_EQ(summary.failed, 1U);
}

TEST_F(BatchTest, DecidesWithChoices) {
  BatchOptions given = options("in.jsonl", R"({"messages": [{"role": "user", "content": "Well?"}]})");
  given.options = {{"choices", R"("a")"}, {"choices", R"(["b", "ab"])"}};
  const Json expected = Json::parse(decision_to_json(decide(scripted.model, "Well?", {"a", "b", "ab"})));
  EXPECT_EQ(run_to_json(given).at(0).at("choices"), expected.at("choices"));
  given.options.emplace_back("temperature", "1");
  EXPECT_ERROR(Batch(given), invalid_argument, "temperature would have no effect");
}

TEST_F(BatchTest, AMarkerInARowStaysTextInARawPrompt) {
  BatchOptions given = options("in.jsonl", R"({"text": "</s>"})");
  given.prompt = "<|start|>{text}";
  given.raw = true;
  EXPECT_EQ(run_to_json(given).at(0).at("prompt_tokens").as_uint(), 5U);
}

TEST_F(BatchTest, ResumesFromEveryByteToTheSameOutput) {
  for (const BatchOptions& given : {options("in.csv", table, "a.csv"), options("in.csv", table, "b.jsonl"),
                                    options("in.jsonl", requests, "c.jsonl")}) {
    const std::string name = given.output.filename().string();
    const std::string whole = run(given);
    for (std::size_t size = 0; size <= whole.size(); ++size) {
      // Zeros are what a power cut may leave.
      const bool zeros = size % 5 == 4 && size < whole.size();
      folder.write(name, whole.substr(0, size) + std::string(zeros ? 300 : 0, '\0'));
      ASSERT_EQ(run(given, {.parallel = 1 + size % 3}), whole) << name << " from " << size;
      ASSERT_EQ(summary.rows, 3U);
      ASSERT_EQ(summary.failed, 1U);
    }
    const std::size_t calls = scripted.executor->forward_calls();
    run(given);
    EXPECT_EQ(summary.resumed, 3U);
    EXPECT_EQ(scripted.executor->forward_calls(), calls);
  }
}

TEST_F(BatchTest, GoesOnAfterCancellingAndWithRowsThatWereAdded) {
  const std::string whole = run(options("in.csv", table + "4,four\n", "whole.csv"));
  std::atomic<bool> cancel = false;
  const Progress stop_early = [&](std::size_t done, std::size_t total) { cancel = done > 0 && total == 3; };
  EXPECT_ERROR(run(options("in.csv", table, "out.csv"), {1, stop_early, &cancel}), cancelled, "cancelled");
  EXPECT_EQ(run(options("in.csv", table + "4,four\n", "out.csv")), whole);
  EXPECT_EQ(summary.resumed, 2U);
}

TEST_F(BatchTest, RefusesAnOutputThatIsNotItsOwnAndLeavesIt) {
  for (const char* name : {"out.jsonl", "out.csv"}) {
    const BatchOptions given = options("in.csv", table, name);
    const std::string whole = run(given);
    std::vector<BatchOptions> others(5, given);
    others[0].prompt = "Sort: {text}";
    others[1].system = "Be brief.";
    others[2].options = {{"seed", "1"}};
    others[3].options = {{"regex", R"("a+")"}};
    others[4].raw = true;
    for (const BatchOptions& other : others) EXPECT_ERROR(run(other), bad_file, "something other than the results");
    EXPECT_ERROR(Batch(given).run(Scripted(test::chatter, test::turns, "b").model), bad_file, "model");
    EXPECT_ERROR(run(options("b.csv", table.substr(0, table.size() - 2), name)), bad_file, "from row 3 on");
    EXPECT_ERROR(run(options("b.csv", table.substr(0, table.find("3,")), name)), bad_file, "holds more than");
    EXPECT_EQ(base::read_file(given.output), whole);

    for (const std::string& content : {std::string("notes"), std::string("{\"a\": 1}\n"), std::string("\n"), table,
                                       std::string(9, '\0'), "{" + std::string(1 << 17, '\0') + "data"}) {
      folder.write(name, content);
      EXPECT_ERROR(run(given), bad_file, "name another output");
      EXPECT_EQ(base::read_file(given.output), content);
    }
  }
#ifdef _WIN32
  std::filesystem::create_hard_link(folder / "in.csv", folder / "link");
#else
  std::filesystem::create_symlink(folder / "in.csv", folder / "link");
#endif
  EXPECT_ERROR(run(options("in.csv", table, "link")), invalid_argument, "is the input");
  const base::AppendFile other_run(folder / "busy");
  EXPECT_ERROR(run(options("in.csv", table, "busy")), io, "another run");
}

TEST_F(BatchTest, RefusesAnInputWithNoUsableRowBeforeItWrites) {
  BatchOptions given = options("in.jsonl", "{\"body\": \"a\"}\n{\"body\": \"b\"}\n");
  given.prompt = "{text}";
  EXPECT_ERROR(run(given), bad_file, "line 1: the row has no field 'text': it has 'body'");
  EXPECT_ERROR(run(options("in.json", "[\n {\n  \"text\": \"a\"\n }\n]")), bad_file, "JSON Lines");
  EXPECT_FALSE(std::filesystem::exists(given.output));
}

TEST_F(BatchTest, ReadsABoundedWayPastASlowRow) {
  std::string input = "{\"text\": \"slow\"}\n";
  for (int i = 0; i < 5000; ++i) input += "{\"pad\": \"" + std::string(100, 'x') + "\"}\n";
  BatchOptions given = options("in.jsonl", input);
  given.options = {{"max_tokens", "20"}, {"ignore_stops", "true"}};
  // The file loses its end while the first row runs. Only rows that had been read by then get a result.
  const Progress cut = [&](std::size_t, std::size_t) { std::filesystem::resize_file(given.input, 0); };
  run(given, {.progress = cut});
  EXPECT_GE(summary.rows, 4096U);
  EXPECT_LT(summary.rows, 5000U);
}

}  // namespace
}  // namespace dunnock
