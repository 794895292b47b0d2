#include "engine/dispatcher.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "backends/common/sampler.h"
#include "base/arithmetic.h"
#include "base/elapsed.h"
#include "engine/chat_cache.h"

namespace ridge::engine {
namespace {

using namespace std::chrono_literals;

constexpr auto kRestoreSlice = 20ms;
// While replies are running, saving a page is followed by this many times as long without saving.
constexpr int kSavePause = 30;

std::vector<Alternative> likeliest(std::span<const float> logits, int count, double log_total) {
  std::vector<Alternative> best;
  for (Token token = 0; token < std::ssize(logits) && count > 0; ++token) {
    if (std::ssize(best) == count) {
      if (logits[token] <= best.back().logprob) continue;
      best.pop_back();
    }
    best.insert(std::ranges::upper_bound(best, logits[token], std::greater(), &Alternative::logprob),
                {token, logits[token]});
  }
  for (Alternative& each : best) each.logprob = static_cast<float>(each.logprob - log_total);
  return best;
}

}  // namespace

Dispatcher::Dispatcher(Runtime& runtime, const ServiceOptions& options) : runtime_(runtime), engine_(runtime.engine()) {
  runtime.limit_seconds({{{0, 1}}, 1});  // measures the devices, while they are idle
  engine_.limit_step_rows(pacer_.rows());
  if (options.prefix_cache) prefixes_ = &engine_.cache_prefixes(prefix_capacity(runtime));
  if (!options.cache_dir.empty()) open_disk(options);
}

void Dispatcher::open_disk(const ServiceOptions& options) {
  if (prefixes_ == nullptr) throw UsageError("a cache folder needs the prefix cache");
  store_.emplace(options.cache_dir, options.cache_dir_bytes, options.warn);
  disk_.emplace(*prefixes_, *store_, runtime_.fingerprint());
}

void Dispatcher::drop_stopped() {
  const auto stopped = [](const Task& task) { return task.channel->stopped(task.reply); };
  std::erase_if(queue_, stopped);
  for (auto next = running_.begin(); next != running_.end();) {
    const auto& [id, running] = *next++;
    if (stopped(running.task)) retire(id);
  }
}

bool Dispatcher::has_work() const { return !queue_.empty() || engine_.busy() || (disk_ && disk_->has_unsaved()); }

void Dispatcher::advance() {
  admit();
  if (disk_ && disk_->has_unsaved()) save_a_page();
  if (engine_.busy()) step();
}

void Dispatcher::send_updates() {
  for (auto& [channel, update, cached_tokens] : std::exchange(unsent_, {})) {
    channel->send(std::move(update), cached_tokens);
  }
}

void Dispatcher::admit() {
  const Clock::time_point deadline = Clock::now() + kRestoreSlice;
  while (!queue_.empty() && std::ssize(running_) < engine_.parallel()) {
    Task& next = queue_.front();
    if (disk_ && !next.order->score_prompt && !disk_->restore(next.order->tenant, next.request.prompt, deadline)) {
      // Running replies may be taking the pages back as fast as they come.
      const int pages = prefixes_->pages_held(next.order->tenant, next.request.prompt);
      if (pages > std::exchange(next.restored_pages, pages)) return;
    }
    start(std::move(queue_.front()));
    queue_.pop_front();
  }
}

void Dispatcher::start(Task task) {
  const Order& order = *task.order;
  const SequenceId id = engine_.create(order.tenant, order.boundaries);
  Request request = std::move(task.request);
  Running& running = running_[id];
  running.prompt_tokens = static_cast<int>(request.prompt.size());
  if (order.score_prompt) {
    request.report.resize(request.prompt.size() - 1);
    std::iota(request.report.begin(), request.report.end(), 0);
    running.scored = request.prompt;
  }
  request.want_logits = order.top_logprobs > 0 || !request.report.empty();
  if (request.mask) {
    // A mask that is faulty or allows nothing fails this reply alone.
    const size_t words = ceil_div(runtime_.model().vocabulary, 32);
    request.mask = [&running, words, mask = std::move(request.mask),
                    nothing = std::vector<uint32_t>()](std::span<const Token> history) mutable {
      try {
        const std::span<const uint32_t> allowed = mask(history);
        if (!allowed.empty() && allowed.size() < words) {
          throw InputError("a mask has {} words, and the vocabulary needs {}", allowed.size(), words);
        }
        if (!allowed.empty() && std::ranges::none_of(allowed, std::identity())) {
          running.mask_failure = "the constraint allows no token here";
        }
        return allowed;
      } catch (const std::exception& error) {
        running.mask_failure = error.what();
        nothing.resize(words);
        return std::span<const uint32_t>(nothing);
      }
    };
  }
  running.task = std::move(task);
  engine_.start(id, std::move(request));
}

void Dispatcher::step() {
  const Clock::time_point start = Clock::now();
  const std::span<const Event> events = engine_.step();
  for (const Event& event : events) deliver(event);
  const graph::StepShape& shape = engine_.last_shape();
  totals_.limit_seconds += runtime_.limit_seconds(shape);
  const double seconds = seconds_since(start);
  totals_.busy_seconds += seconds;
  ++totals_.steps;
  pacer_.after_step(shape.rows(), seconds, running_.size() > 1);
  engine_.limit_step_rows(pacer_.rows());
}

void Dispatcher::deliver(const Event& event) {
  Running& running = running_.at(event.sequence);
  const int cached = engine_.reused_tokens(event.sequence);
  if (!std::exchange(running.counted, true)) {
    totals_.prompt_tokens += running.prompt_tokens;
    totals_.cached_tokens += cached;
  }
  Update update{.reply = running.task.reply, .token = event.token, .logprob = event.logprob};
  update.drafts = engine_.draft_stats(event.sequence);
  const int alternatives = running.task.order->top_logprobs;
  if (event.kind == Event::Kind::kToken) {
    ++totals_.generated_tokens;
    if (alternatives > 0) {
      update.alternatives = likeliest(event.logits, alternatives, double{event.logits[event.token]} - event.logprob);
    }
  } else if (event.kind == Event::Kind::kRow && running.scored.empty()) {
    update.in_prompt = true;
    update.logits.assign(event.logits.begin(), event.logits.end());
  } else if (event.kind == Event::Kind::kRow) {
    const double log_total = backends::log_sum_exp(event.logits);
    update.in_prompt = true;
    update.token = running.scored[event.position + 1];
    update.logprob = static_cast<float>(event.logits[update.token] - log_total);
    update.alternatives = likeliest(event.logits, alternatives, log_total);
  } else {
    update.finish = event.finish;
    if (event.finish == Finish::kFailed && !running.mask_failure.empty()) {
      update.failure = running.mask_failure;
      update.fault = Update::Fault::kConstraint;
    } else if (event.finish == Finish::kFailed) {
      update.failure = fmt::format("the model's logits at position {} are NaN or infinite, or every token is banned",
                                   event.position);
    }
  }
  unsent_.push_back({running.task.channel, std::move(update), cached});
  if (event.kind == Event::Kind::kFinished) retire(event.sequence);
}

void Dispatcher::retire(SequenceId id) {
  if (disk_) disk_->save_later(running_.at(id).task.order->tenant, engine_.tokens(id));
  totals_.drafts += engine_.draft_stats(id);
  engine_.remove(id);
  running_.erase(id);
}

void Dispatcher::save_a_page() {
  const Clock::time_point start = Clock::now();
  if (engine_.busy() && start < next_save_) return;
  if (!store_->has_room()) {
    if (!engine_.busy()) std::this_thread::sleep_for(2ms);
    return;
  }
  disk_->save_next();
  next_save_ = start + kSavePause * (Clock::now() - start);
}

void Dispatcher::fail_all(const std::string& cause, Update::Fault fault) {
  send_updates();
  const auto fail = [&](const Task& task) {
    if (!task.channel) return;
    task.channel->send({.reply = task.reply, .finish = Finish::kFailed, .failure = cause, .fault = fault}, 0);
  };
  for (const auto& [id, running] : running_) fail(running.task);
  std::ranges::for_each(queue_, fail);
  queue_.clear();
}

void Dispatcher::close() {
  while (!running_.empty()) retire(running_.begin()->first);
  while (engine_.busy()) engine_.step();
  while (disk_ && disk_->has_unsaved()) disk_->save_next();
  if (prefixes_ != nullptr) prefixes_->clear();
}

ServiceStats Dispatcher::stats() const {
  ServiceStats stats = totals_;
  stats.running = static_cast<int>(running_.size());
  stats.queued = static_cast<int>(queue_.size());
  for (const auto& [id, running] : running_) stats.drafts += engine_.draft_stats(id);
  stats.preemptions = engine_.preemptions();
  for (const PagePool& pool : engine_.pools()) {
    stats.pages += pool.size();
    stats.pages_in_use += pool.size() - pool.free_pages();
  }
  return stats;
}

}  // namespace ridge::engine
