// Loading and unloading while requests run, and how memory is shared among models.

#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "dunnock/testing.h"
#include "offers.h"
#include "server/loopback.h"

namespace dunnock {
namespace {

using server::ModelOffer;
using test::Client;
using testing::ScriptedExecutor;

std::string request_for(const std::string& model, const std::string& fields = R"("max_tokens": 2)") {
  return test::http_request("/v1/completions", R"({"prompt": "a", "model": ")" + model + "\", " + fields + "}");
}

/// It holds its model for as long as its client stays and does not read.
std::string endless_for(const std::string& model) {
  return request_for(model, R"("max_tokens": 40000, "ignore_eos": true, "stream": true, "logprobs": 20)");
}

int status_of(const Client& client) { return std::stoi(client.read_all().substr(9, 3)); }

class ModelsTest : public ::testing::Test {
 protected:
  /// Models a, b and c, of which `room` fit together.
  void start(std::size_t room, std::size_t patience_seconds = 600) {
    std::vector<ModelOffer> offers;
    for (const char* name : {"a", "b", "c"}) {
      offers.push_back({.name = name, .load = [this, room](std::size_t) { return load(room); }, .weight_bytes = 1});
    }
    server.emplace(offers, server::Options{.http = {.timeout_seconds = 600, .drain_seconds = 0},
                                           .weight_budget = room,
                                           .patience_seconds = patience_seconds});
  }

  Model load(std::size_t room) {
    ++loads;
    loads.notify_all();
    paused.wait(true);
    std::erase_if(executors, [](const auto& executor) { return executor.expired(); });
    EXPECT_LT(executors.size(), room);
    ModelParts parts = testing::scripted_parts({});
    const ScriptedExecutor::Options shape = {.trained_context = 50000};
    parts.executor = std::make_shared<ScriptedExecutor>(testing::babble(), shape);
    executors.emplace_back(parts.executor);
    return Model(std::move(parts));
  }

  int ask(const std::string& request) const { return status_of(Client(*server, request)); }

  void await_waiting(int count) const {
    const std::string line = "\ndunnock_requests_waiting " + std::to_string(count) + "\n";
    while (Client(*server, test::http_request("/metrics", "")).read_all().find(line) == std::string::npos) {
      std::this_thread::yield();
    }
  }

  std::atomic<int> loads = 0;
  std::atomic<bool> paused = false;
  std::vector<std::weak_ptr<Executor>> executors;
  std::optional<test::LoopbackServer> server;
};

TEST_F(ModelsTest, ASlowLoadHoldsUpNoOtherModelHoweverManyWaitForIt) {
  start(2);
  ASSERT_EQ(ask(request_for("a")), 200);
  paused = true;
  std::vector<std::unique_ptr<Client>> waiting(8);
  for (auto& client : waiting) client = std::make_unique<Client>(*server, request_for("b"));
  loads.wait(1);
  await_waiting(8);
  EXPECT_EQ(ask(request_for("a")), 200);
  EXPECT_EQ(ask(test::http_request("/v1/models", "")), 200);
  paused = false;
  paused.notify_all();
  for (const auto& client : waiting) EXPECT_EQ(status_of(*client), 200);
  EXPECT_EQ(loads, 2);
}

TEST_F(ModelsTest, AModelInUseStaysAndGoesOnAnswering) {
  start(1);
  std::optional<Client> reader(std::in_place, *server, endless_for("a"));
  reader->has_input();
  const Client patient(*server, request_for("b"));
  const Client leaving(*server, request_for("c"));
  leaving.stop_sending();
  EXPECT_EQ(status_of(leaving), 499);
  EXPECT_EQ(ask(request_for("a")), 200);
  EXPECT_FALSE(patient.has_input(100));
  reader.reset();
  EXPECT_EQ(status_of(patient), 200);
  EXPECT_EQ(loads, 2);
}

TEST_F(ModelsTest, AModelThatHasWaitedLongGoesBeforeNewRequests) {
  start(1, 0);
  std::optional<Client> reader(std::in_place, *server, endless_for("a"));
  reader->has_input();
  const Client patient(*server, request_for("b"));
  // Once the loader has seen that, the next request for the first model has to wait.
  std::optional<Client> late;
  do {
    late.emplace(*server, request_for("a"));
  } while (late->has_input(200));
  reader.reset();
  EXPECT_EQ(status_of(patient), 200);
  EXPECT_EQ(status_of(*late), 200);
}

TEST_F(ModelsTest, ManyClientsThatSwitchModelsAreAllAnswered) {
  start(2);
  std::vector<std::thread> clients;
  clients.reserve(6);
  for (unsigned seed = 0; seed < 6; ++seed) {
    clients.emplace_back([this, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 12; ++round) {
        const std::string name(1, "abc"[random() % 3]);
        EXPECT_EQ(ask(request_for(name, round % 3 == 0 ? R"("keep_alive": 0)" : R"("max_tokens": 4)")), 200);
        const Client leaving(*server, endless_for(name));
      }
    });
  }
  for (std::thread& client : clients) client.join();
  EXPECT_GE(loads, 3);
}

std::vector<std::size_t> kv_budgets(const std::vector<std::size_t>& weights, const server::MemoryLimits& limits) {
  std::vector<ModelOffer> offers(weights.size());
  for (std::size_t i = 0; i < offers.size(); ++i) offers[i].weight_bytes = weights[i];
  server::share_memory(offers, limits);
  std::vector<std::size_t> budgets(offers.size());
  for (std::size_t i = 0; i < offers.size(); ++i) budgets[i] = offers[i].kv_budget;
  return budgets;
}

TEST(ShareMemory, TheDefaultKvBudgetFitsBesideTheWeights) {
  using Budgets = std::vector<std::size_t>;
  EXPECT_EQ(kv_budgets({100}, {.available = 1600}), Budgets{400});
  EXPECT_EQ(kv_budgets({1400}, {.available = 1600}), Budgets{100});
  EXPECT_EQ(kv_budgets({1200}, {.available = 1600, .reserved = 200}), Budgets{100});
  EXPECT_EQ(kv_budgets({2000}, {.available = 1600}), Budgets{50});
  EXPECT_EQ(kv_budgets({1400}, {.available = 1600, .kv = 900}), Budgets{900});
  // The two small ones can be loaded together, and the large one only alone.
  EXPECT_EQ(kv_budgets({100, 200, 750}, {.available = 1600}), (Budgets{200, 200, 400}));
}

}  // namespace
}  // namespace dunnock
