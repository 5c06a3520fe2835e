#include "models.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <new>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"

namespace dunnock::server {
namespace {

// Nothing signals that a model has fallen idle, so the loader looks while that matters.
constexpr std::chrono::milliseconds time_between_looks{25};

bool has_left(const std::weak_ptr<Exchange>& waiting) {
  const std::shared_ptr<Exchange> exchange = waiting.lock();
  if (exchange && exchange->client_gone()) exchange->fail(std::make_exception_ptr(client_left()));
  return !exchange || exchange->ended();
}

}  // namespace

Models::Models(std::vector<ModelOffer> offers, const Options& options, Metrics& metrics, RequestLog& log, Resume resume)
    : options_(options), metrics_(metrics), log_(log), resume_(std::move(resume)) {
  const auto add_choice = [&](const std::string& name, const std::string& source) {
    if (std::ranges::count(choices_, name, &Choice::name) != 0) {
      fail(ErrorKind::invalid_argument, "two models are called '{}': give a --name for each", name);
    }
    choices_.push_back({name, source, slots_.size()});
  };
  for (ModelOffer& offer : offers) {
    add_choice(offer.name, offer.source);
    for (const AdapterOffer& adapter : offer.adapters) add_choice(adapter.name, adapter.lora.source);
    slots_.push_back({.offer = std::move(offer)});
  }
  if (slots_.size() == 1) {
    install(slots_[0], std::make_unique<ServedModel>(slots_[0].offer, options, metrics));
  } else {
    loader_ = std::thread([this] { run(); });
  }
}

Models::~Models() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  wakeup_.notify_one();
  if (loader_.joinable()) loader_.join();
}

ModelStatus Models::status(const Choice& choice) const {
  const Slot& slot = slots_[choice.slot];
  return {choice.name, slot.served != nullptr, slot.offer.weight_bytes, slot.offer.facts};
}

const Models::Choice& Models::choice_of(std::string_view name) const {
  if (choices_.size() == 1) return choices_[0];
  if (const auto named = std::ranges::find(choices_, name, &Choice::name); named != choices_.end()) return *named;
  std::string names;
  std::vector<const Choice*> by_short_name;
  for (const Choice& choice : choices_) {
    // Ollama's clients add the tag.
    if (!name.empty() && (name == choice.source || name == choice.name + ":latest")) return choice;
    names += fmt::format("{}'{}'", names.empty() ? "" : ", ", base::printable(choice.name));
    if (choice.name.ends_with(fmt::format("/{}", name))) by_short_name.push_back(&choice);
  }
  if (by_short_name.size() == 1) return *by_short_name[0];
  if (name.empty()) throw HttpError(400, "the field 'model' is required: the models here are " + names, {}, "model");
  throw HttpError(404, fmt::format("the models here are {}, not '{}'", names, base::printable(name)), "model_not_found",
                  "model");
}

const ServedModel& Models::use(Exchange& exchange, std::string_view name, KeepAlive keep_alive) {
  const Lock lock(mutex_);
  const Choice& choice = choice_of(name);
  Slot& slot = slots_[choice.slot];
  exchange.record([&](Record& record) { record.model = choice.name; });
  slot.last_used = Clock::now();
  slot.keep_alive = keep_alive;
  if (slot.served && (!slot.leaving || exchange.holds(slot.lease))) {
    exchange.hold(slot.lease);
    if (keep_alive) wakeup_.notify_one();
    return slot.served->variant(choice.name);
  }
  if (slot.waiting.empty()) slot.wanted_since = slot.last_used;
  slot.waiting.push_back(exchange.weak_from_this());
  wakeup_.notify_one();
  throw Waiting();
}

std::vector<ModelStatus> Models::list() const {
  const Lock lock(mutex_);
  std::vector<ModelStatus> all;
  all.reserve(choices_.size());
  for (const Choice& choice : choices_) all.push_back(status(choice));
  return all;
}

ModelStatus Models::find(std::string_view name) const {
  const Lock lock(mutex_);
  return status(choice_of(name));
}

ModelTotals Models::totals() const {
  const Lock lock(mutex_);
  ModelTotals totals = {.loads = loads_, .restarts = past_restarts_};
  for (const Slot& slot : slots_) {
    totals.waiting += slot.waiting.size();
    if (!slot.served) continue;
    const SchedulerStats stats = slot.served->scheduler.stats();
    totals.loaded += 1;
    totals.running += stats.running;
    totals.waiting += stats.waiting;
    totals.restarts += stats.restarts;
    totals.kv_bytes += slot.served->model.kv_bytes();
    totals.kv_budget += slot.offer.kv_budget;
  }
  return totals;
}

void Models::install(Slot& slot, std::unique_ptr<ServedModel> served) {
  slot.lease = std::make_shared<char>();
  const Capabilities takes = served->model.capabilities();
  slot.offer.facts = {served->model.context_limit(), served->can_chat(), takes.images, takes.audio};
  slot.served = std::move(served);
  slot.last_used = Clock::now();
  ++loads_;
}

void Models::run() {
  const auto needs_looks = [](const Slot& slot) { return !slot.waiting.empty() || (slot.served && slot.keep_alive); };
  for (Lock lock(mutex_); !stopping_;) {
    try {
      if (work(lock)) continue;
    } catch (const std::bad_alloc&) {
      if (!lock.owns_lock()) lock.lock();
    }
    if (stopping_) break;
    if (std::ranges::any_of(slots_, needs_looks)) {
      wakeup_.wait_for(lock, time_between_looks);
    } else {
      wakeup_.wait(lock);
    }
  }
}

/// Loads or unloads one model. Returns false if there is none to load or unload yet.
bool Models::work(Lock& lock) {
  const Clock::time_point now = Clock::now();
  for (Slot& slot : slots_) {
    if (slot.in_use()) slot.last_used = now;
    if (slot.served && !slot.in_use() && slot.keep_alive && now - slot.last_used >= *slot.keep_alive) {
      unload(slot, lock);
      return true;
    }
    slot.leaving = false;
  }
  for (Slot* slot : wanted()) {
    const std::vector<Slot*> others = in_the_way_of(*slot);
    if (others.empty()) {
      load(*slot, lock);
      return true;
    }
    if (std::ranges::none_of(others, &Slot::in_use)) {
      unload(*others.front(), lock);
      return true;
    }
    // Requests that overlap could keep a model in use for ever.
    if (now - slot->wanted_since >= std::chrono::seconds(options_.patience_seconds)) {
      for (Slot* other : others) other->leaving = true;
      break;
    }
  }
  for (Slot& slot : slots_) {
    if (slot.served && !slot.leaving) resume_waiting(slot);
  }
  return false;
}

/// The models that requests wait for and that are not loaded, in the order in which they were asked for.
std::vector<Models::Slot*> Models::wanted() {
  std::vector<Slot*> found;
  for (Slot& slot : slots_) {
    std::erase_if(slot.waiting, has_left);
    if (!slot.served && !slot.waiting.empty()) found.push_back(&slot);
  }
  std::ranges::sort(found, {}, &Slot::wanted_since);
  return found;
}

/// The models to unload before that one fits: the idle ones first, and of those the least recently used.
std::vector<Models::Slot*> Models::in_the_way_of(const Slot& slot) {
  std::vector<Slot*> loaded;
  std::size_t bytes = slot.offer.weight_bytes;
  for (Slot& other : slots_) {
    if (!other.served) continue;
    loaded.push_back(&other);
    bytes += other.offer.weight_bytes;
  }
  std::ranges::sort(loaded, {}, &Slot::last_used);
  std::ranges::stable_partition(loaded, [](const Slot* other) { return !other->in_use(); });
  std::size_t count = 0;
  while (count < loaded.size() && bytes > options_.weight_budget) bytes -= loaded[count++]->offer.weight_bytes;
  loaded.resize(count);
  return loaded;
}

void Models::load(Slot& slot, Lock& lock) {
  const Clock::time_point start = Clock::now();
  std::unique_ptr<ServedModel> served;
  std::optional<HttpError> cause;
  for (Slot& other : slots_) {
    if (other.served) resume_waiting(other);
  }
  lock.unlock();
  try {
    served = std::make_unique<ServedModel>(slot.offer, options_, metrics_);
  } catch (...) {
    cause = http_error(std::current_exception());
  }
  lock.lock();
  if (!cause) {
    install(slot, std::move(served));
    resume_waiting(slot);
    log_.write(fmt::format("loaded {} in {:.2f} s", slot.offer.name,
                           std::chrono::duration<double>(Clock::now() - start).count()));
    return;
  }
  const std::string message = fmt::format("cannot load {}: {}", slot.offer.name, cause->what());
  log_.write(message);
  const HttpError error(cause->status == 503 ? 503 : 500, message, "model_not_loaded");
  for (const std::weak_ptr<Exchange>& waiting : std::exchange(slot.waiting, {})) {
    if (const std::shared_ptr<Exchange> exchange = waiting.lock()) exchange->fail(std::make_exception_ptr(error));
  }
}

void Models::unload(Slot& slot, Lock& lock) {
  std::unique_ptr<ServedModel> served = std::move(slot.served);
  slot.lease.reset();
  slot.wanted_since = Clock::now();
  past_restarts_ += served->scheduler.stats().restarts;
  lock.unlock();
  served.reset();
  lock.lock();
  log_.write("unloaded " + slot.offer.name);
}

/// Each takes its lease now, so that the model cannot go again before they have run.
void Models::resume_waiting(Slot& slot) {
  for (; !slot.waiting.empty(); slot.waiting.erase(slot.waiting.begin())) {
    if (const std::shared_ptr<Exchange> exchange = slot.waiting.front().lock()) {
      exchange->hold(slot.lease);
      resume_(*exchange);
    }
  }
}

}  // namespace dunnock::server
