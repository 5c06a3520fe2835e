// The server's threads at work together, on a scripted model. Its routes and fields are tested from Python.

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/json.h"
#include "dunnock/testing.h"
#include "server/loopback.h"

namespace dunnock {
namespace {

using base::Json;
using test::Client;
using test::http_request;
using test::LoopbackServer;
using testing::ScriptedExecutor;

const std::string completions = "/v1/completions";
const std::string endless = R"("prompt": "a", "max_tokens": 40000, "ignore_eos": true)";
const std::string one_token = R"({"prompt": "z", "max_tokens": 1})";
/// Its 1.5 MB fill every buffer on the way to a client that does not read.
const std::string wordy = R"("prompt": "b", "seed": 1, "n": 8, "max_tokens": 250, "ignore_eos": true, "logprobs": 20)";

std::string whole(const std::string& fields) { return "{" + fields + "}"; }
std::string streamed(const std::string& fields) { return "{" + fields + R"(, "stream": true})"; }

struct Answer {
  explicit Answer(const std::string& bytes)
      : status(std::stoi(bytes.substr(9, 3))), body(bytes.substr(bytes.find("\r\n\r\n") + 4)) {}

  /// The text of each choice, whether it came whole or in events.
  std::map<std::size_t, std::string> texts() const {
    std::map<std::size_t, std::string> joined;
    const auto add = [&](std::string_view json) {
      for (const Json& choice : Json::parse(json).at("choices").items()) {
        const Json message = choice.get("delta").value_or(choice.get("message").value_or(choice));
        joined[choice.at("index").as<std::size_t>()] += message.get("content", message.get("text", ""));
      }
    };
    if (!body.starts_with("data: ")) add(body);
    for (std::size_t at = 0; body.compare(at, 7, "data: {") == 0; at = body.find("\n\n", at) + 2) {
      add(std::string_view(body).substr(at + 6, body.find('\n', at) - at - 6));
    }
    return joined;
  }

  int status;
  std::string body;
};

class ServerTest : public ::testing::Test {
 protected:
  void start(server::Options options = {}) {
    ModelParts parts = testing::scripted_parts({});
    const ScriptedExecutor::Options shape = {.trained_context = 50000, .before_forward = [this](auto) { step(); }};
    parts.executor = executor = std::make_shared<ScriptedExecutor>(testing::babble(), shape);
    options.template_source = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}";
    options.http.timeout_seconds = 600;
    options.http.drain_seconds = 0;
    server.reset();
    server.emplace(Model(std::move(parts)), std::move(options));
  }

  void step() {
    ++steps;
    steps.notify_all();
    paused.wait(true);
    if (out_of_memory) throw std::bad_alloc();
  }

  void resume() {
    paused = false;
    paused.notify_all();
  }

  Answer ask(const std::string& path, const std::string& body = {}) const {
    return Answer(Client(*server, http_request(path, body)).read_all());
  }

  void await_metric(const std::string& line) const {
    while (ask("/metrics").body.find("\ndunnock_" + line + "\n") == std::string::npos) std::this_thread::yield();
  }

  /// Returns once requests of one token have the model to themselves.
  void await_no_other_work() const {
    for (int alone = 0; alone < 20;) {
      const std::size_t before = executor->tokens_computed();
      ASSERT_EQ(ask(completions, one_token).status, 200);
      alone = executor->tokens_computed() - before == 1 ? alone + 1 : 0;
    }
  }

  std::atomic<int> steps = 0;
  std::atomic<bool> paused = false;
  std::atomic<bool> out_of_memory = false;
  std::shared_ptr<ScriptedExecutor> executor;
  std::optional<LoopbackServer> server;
};

TEST_F(ServerTest, EachAnswerAmongManyClientsEqualsThatOfTheRequestAlone) {
  const std::vector<std::pair<std::string, std::string>> requests = {
      {completions, R"("prompt": "Once", "seed": 1, "n": 3, "logprobs": 2)"},
      {completions, R"("prompt": ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"], "seed": 2, "max_tokens": 4)"},
      {completions, R"("prompt": ["Once upon", "Once more"], "seed": 3, "max_tokens": 1, "echo": true, "logprobs": 1)"},
      {completions, R"("prompt": "Pick", "seed": 4, "regex": "[a-f]{9}")"},
      {"/v1/chat/completions", R"("messages": [{"role": "user", "content": "Hi"}], "seed": 5, "max_tokens": 20)"}};
  const std::string score = R"({"prompt": "Once", "targets": [" upon", " more"]})";
  start({.scheduler = {.cache_entries = 0}});
  std::vector<std::map<std::size_t, std::string>> alone;
  alone.reserve(requests.size());
  for (const auto& [path, fields] : requests) alone.push_back(ask(path, whole(fields)).texts());
  const std::string scores = ask("/v1/score", score).body;
  ASSERT_EQ(alone[1].size(), 10U);

  start({.scheduler = {.parallel = 3, .cache_entries = 4}});
  const Client slow_reader(*server, http_request(completions, streamed(wordy)));
  const auto visit = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 8; ++round) {
      const std::size_t pick = random() % requests.size();
      const auto& [path, fields] = requests[pick];
      EXPECT_EQ(ask(path, random() % 2 == 0 ? whole(fields) : streamed(fields)).texts(), alone[pick]);
      const Client leaving(*server, http_request(completions, round % 2 == 0 ? whole(endless) : streamed(endless)));
      if (round % 4 == 1) leaving.has_input();
      if (round % 4 == 2) {
        EXPECT_EQ(ask("/v1/score", score).body, scores);
      }
    }
  };
  std::vector<std::thread> clients;
  clients.reserve(6);
  for (unsigned seed = 0; seed < 6; ++seed) clients.emplace_back(visit, seed);
  for (std::thread& client : clients) client.join();

  EXPECT_TRUE(Answer(slow_reader.read_all()).body.ends_with("data: [DONE]\n\n"));
  for (const char* line : {"requests_running 0", "requests_waiting 0", "body_bytes 0"}) await_metric(line);
}

TEST_F(ServerTest, AClientThatDoesNotReadCostsNoWorkAndLosesNothing) {
  start({.scheduler = {.parallel = 1}});
  const Client slow_reader(*server, http_request(completions, streamed(wordy)));
  slow_reader.has_input();
  await_no_other_work();
  const std::size_t before = executor->tokens_computed();
  const Answer late(slow_reader.read_all());
  EXPECT_GT(executor->tokens_computed() - before, 500U);
  EXPECT_EQ(late.texts(), ask(completions, whole(wordy)).texts());
}

TEST_F(ServerTest, ALongStepHoldsUpNoOtherRouteAndIsTheLastForAClientThatLeft) {
  const std::string long_text = '"' + std::string(5000, 'a') + '"';
  const std::vector<std::pair<std::string, std::string>> requests = {
      {completions, whole(endless)},
      {completions, streamed(endless)},
      {completions, whole(R"("prompt": )" + long_text)},
      {completions, whole(R"("echo": true, "logprobs": 1, "prompt": )" + long_text)},
      {"/v1/score", whole(R"("targets": [)" + long_text + "]")}};
  for (const auto& [path, body] : requests) {
    start();
    steps = 0;
    paused = true;
    const Client client(*server, http_request(path, body));
    steps.wait(0);
    client.stop_sending();
    EXPECT_EQ(ask("/health").status, 200);
    EXPECT_EQ(ask("/tokenize", R"({"prompt": "ab"})").status, 200);
    EXPECT_EQ(ask(completions, R"({"prompt": ""})").status, 400);
    resume();
    EXPECT_EQ(Answer(client.read_all()).status, 499);
    EXPECT_EQ(steps, 1);
  }
}

TEST_F(ServerTest, AClientThatLeavesIsNoticedBehindAnyInput) {
  start();
  const Client client(*server, http_request(completions, whole(endless)) + std::string(2'000'000, ' '));
  client.stop_sending();
  EXPECT_EQ(Answer(client.read_all()).status, 499);
}

TEST_F(ServerTest, NoMemoryIsA503AndTheServerGoesOn) {
  start();
  const Client stream(*server, http_request(completions, streamed(endless)));
  stream.has_input();
  out_of_memory = true;
  const Answer cut(stream.read_all());
  EXPECT_EQ(cut.status, 200);
  EXPECT_TRUE(cut.body.ends_with("\"code\":\"out_of_memory\"}}\n\ndata: [DONE]\n\n"));
  EXPECT_EQ(ask(completions, one_token).status, 503);
  out_of_memory = false;
  EXPECT_EQ(ask(completions, one_token).status, 200);
}

TEST_F(ServerTest, StoppingEndsEveryKindOfConnection) {
  start();
  const Client slow_reader(*server, http_request(completions, streamed(wordy)));
  slow_reader.has_input();
  await_no_other_work();
  const Client idle(*server, "");
  const Client unfinished(*server, "POST /tokenize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{");
  const Client waiting(*server, http_request(completions, whole(endless)));
  const Client stream(*server, http_request(completions, streamed(endless)));
  stream.has_input();
  auto events = std::async(std::launch::async, [&] { return stream.read_all(); });
  server->stop();

  EXPECT_EQ(idle.read_all(), "");
  EXPECT_EQ(Answer(unfinished.read_all()).status, 503);
  EXPECT_EQ(Answer(waiting.read_all()).status, 503);
  EXPECT_TRUE(events.get().ends_with("\"code\":\"shutting_down\"}}\n\ndata: [DONE]\n\n"));
  EXPECT_THROW(Client(*server, ""), std::runtime_error);
}

}  // namespace
}  // namespace dunnock
