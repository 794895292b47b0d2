#include "server/models.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <thread>

#include "base/ascii.h"
#include "format/ollama/model.h"
#include "format/outline.h"
#include "hub/hub.h"
#include "server/models_catalog.h"

namespace ridge::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

constexpr auto kAbandonCheck = 50ms;
// Longer counts as for ever, which keeps the clock's sums from overflowing.
constexpr auto kLongestKeepAlive = std::chrono::hours(24 * 365 * 10);
// A model that gets a shorter context than this beside others is worth unloading them for.
constexpr int kCrampedContext = 8192;

struct Target {
  std::string name;
  std::filesystem::path path;
};

struct Entry {
  std::unique_ptr<const LoadedModel> model;
  std::chrono::milliseconds keep_alive;
  int leases = 0;
  Clock::time_point last_used = Clock::now();

  bool stays() const { return keep_alive < 0ms || keep_alive > kLongestKeepAlive; }
  Clock::time_point expiry() const { return leases > 0 || stays() ? Clock::time_point::max() : last_used + keep_alive; }
};

}  // namespace

// Requests that find their model ready take it at once. The others queue, and only the first of them loads and unloads,
// so that two models which do not fit together take turns.
class Models::Registry {
 public:
  explicit Registry(ModelsOptions given) : options(std::move(given)) {
    if (is_pinned()) {
      entries_.push_back({load({options.pinned_name, options.pinned_path}, 0), -1ms});
      pinned_facts = entries_.front().model->facts();
    }
    reaper_ = std::thread([this] { reap(); });
  }

  ~Registry() {
    {
      const Lock lock(mutex_);
      closing_ = true;
    }
    changed_.notify_all();
    reaper_.join();
  }

  bool is_pinned() const { return !options.pinned_path.empty(); }

  Target target_of(const std::string& name) const {
    if (is_pinned()) return {options.pinned_name, options.pinned_path};
    {
      const Lock lock(mutex_);
      for (const Entry& entry : entries_) {
        if (entry.model->name() == name) return {name, entry.model->facts().path};
      }
    }
    const hub::CachedModel model = choose_model(hub::list_models(options.hub), name);
    return {model.name.text(), model.path};
  }

  Lease acquire(const ModelWish& wish) {
    if (wish.context < 0) throw InputError("the context cannot be {} tokens", wish.context);
    const Target target = target_of(wish.name);
    Lock lock(mutex_);
    const Place place(*this);
    bool needs_room = false;
    while (true) {
      Entry* entry = find(target.name);
      const bool first = place.is_first() && !reaping_;
      if (entry != nullptr && suits(*entry, wish) && (entry != leaving_ || first)) return lease(*entry, wish);
      if (wish.abandoned && wish.abandoned()) throw Interrupted();
      if (first && entry == nullptr &&
          (entries_.empty() || (!needs_room && std::ssize(entries_) < options.max_loaded))) {
        if (Entry* added = add(target, wish.context, lock)) return lease(*added, wish);
        needs_room = true;
        continue;
      }
      if (first) leaving_ = entry != nullptr ? entry : next_to_leave();
      if (first && leaving_->leases == 0) {
        remove(*leaving_, lock);
        needs_room = false;
      } else {
        changed_.wait_for(lock, kAbandonCheck);
      }
    }
  }

  void unload(const std::string& name) {
    if (is_pinned()) return;
    const Target target = target_of(name);
    const Lock lock(mutex_);
    if (Entry* entry = find(target.name)) entry->keep_alive = 0ms;
    changed_.notify_all();
  }

  std::vector<ModelStatus> loaded() const {
    std::vector<ModelStatus> statuses;
    const Lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    for (const Entry& entry : entries_) {
      if (entry.expiry() <= now) continue;
      const LoadedModel& model = *entry.model;
      statuses.push_back({model.facts(), model.device(), model.service().context(), {}, model.service().stats()});
      if (entry.stays()) continue;
      const Clock::duration left = entry.leases > 0 ? entry.keep_alive : entry.expiry() - now;
      statuses.back().expires = std::chrono::system_clock::now() + left;
    }
    return statuses;
  }

  const ModelsOptions options;
  ModelFacts pinned_facts;

 private:
  // A request's place in the queue. Made and destroyed under the lock.
  class Place {
   public:
    explicit Place(Registry& registry) : registry_(registry) { registry_.queue_.push_back(this); }
    ~Place() {
      if (is_first()) registry_.leaving_ = nullptr;
      registry_.queue_.remove(this);
      if (!registry_.queue_.empty()) registry_.changed_.notify_all();
    }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    bool is_first() const { return registry_.queue_.front() == this; }

   private:
    Registry& registry_;
  };

  void log(const std::string& line) const {
    if (options.log) options.log(line);
  }

  Entry* find(const std::string& name) {
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.model->name() == name; });
    return found == entries_.end() ? nullptr : &*found;
  }

  // The idle model that was used longest ago. If all are busy, the choice stands, so that it can drain.
  Entry* next_to_leave() {
    const auto need = [](const Entry& entry) { return std::tuple(entry.leases > 0, entry.stays(), entry.last_used); };
    Entry& least_needed = *std::ranges::min_element(entries_, {}, need);
    return least_needed.leases > 0 && leaving_ != nullptr ? leaving_ : &least_needed;
  }

  // Without -c a model has the largest context that fits, and loading it again would gain nothing.
  int context_for(int wished, int trained) const {
    const int usual = options.settings.load.context;
    return usual == 0 || is_pinned() ? usual : std::max(usual, std::min(wished, trained));
  }

  bool suits(const Entry& entry, const ModelWish& wish) const {
    const engine::Service& service = entry.model->service();
    const engine::Embedder* embedder = entry.model->embedder();
    const int trained = entry.model->facts().trained_context, context = context_for(wish.context, trained);
    // An encoder never gets more than its trained length, whatever -c says.
    return (embedder != nullptr ? std::min(context, trained) : context) <= service.context() &&
           service.stats().failure.empty() && (embedder == nullptr || embedder->failure().empty());
  }

  Lease lease(Entry& entry, const ModelWish& wish) {
    if (entry.expiry() <= Clock::now()) entry.keep_alive = options.keep_alive;
    if (wish.keep_alive && !is_pinned()) entry.keep_alive = *wish.keep_alive;
    const auto release = [this, &entry](const LoadedModel*) {
      const Lock lock(mutex_);
      entry.last_used = Clock::now();
      if (--entry.leases > 0) return;
      changed_.notify_all();
      const std::string failure = entry.model->service().stats().failure;
      if (!failure.empty())
        log(fmt::format("{} failed, and the next request reloads it: {}", entry.model->name(), failure));
    };
    const int context = entry.model->service().context();
    Lease lease{{entry.model.get(), release}, wish.context > 0 ? std::min(wish.context, context) : context};
    ++entry.leases;
    return lease;
  }

  std::unique_ptr<const LoadedModel> load(const Target& target, int wished_context) const {
    ModelSettings settings = options.settings;
    if (wished_context > 0) {
      const ModelFacts facts = read_facts(target.name, format::open_outline(target.path));
      settings.load.context = context_for(wished_context, facts.trained_context);
    }
    auto model = std::make_unique<const LoadedModel>(target.name, target.path, settings);
    for (const std::string& note : model->notes()) log("note: " + note);
    for (const std::string& note : format::ollama::notes_on(target.path)) log("note: " + note);
    if (model->chat().is_fallback() && model->embedder() == nullptr)
      log("note: the model has no chat template, so ChatML stands in");
    log(fmt::format("loaded {} on {}, context {}", target.name, model->device(), model->service().context()));
    return model;
  }

  bool is_cramped(const LoadedModel& model) const {
    return options.settings.load.context == 0 &&
           model.service().context() < std::min(model.facts().trained_context, kCrampedContext);
  }

  // Null if another model has to go first.
  Entry* add(const Target& target, int wished_context, Lock& lock) {
    const bool alone = entries_.empty();
    std::unique_ptr<const LoadedModel> model;
    lock.unlock();
    try {
      model = load(target, wished_context);
      if (!alone && is_cramped(*model)) model.reset();
    } catch (const std::exception& error) {
      if (alone || dynamic_cast<const DeviceError*>(&error) == nullptr) {
        log(fmt::format("cannot load {}: {}", target.name, error.what()));
        lock.lock();
        throw;
      }
    }
    lock.lock();
    return model ? &entries_.emplace_back(Entry{std::move(model), is_pinned() ? -1ms : options.keep_alive}) : nullptr;
  }

  void remove(Entry& entry, Lock& lock) {
    std::unique_ptr<const LoadedModel> model = std::move(entry.model);
    if (leaving_ == &entry) leaving_ = nullptr;
    entries_.remove_if([](const Entry& each) { return !each.model; });
    lock.unlock();
    const std::string name = model->name();
    model.reset();
    log("unloaded " + name);
    lock.lock();
  }

  void reap() {
    Lock lock(mutex_);
    while (!closing_) {
      const auto next = std::ranges::min_element(entries_, {}, &Entry::expiry);
      const Clock::time_point expiry = next == entries_.end() ? Clock::time_point::max() : next->expiry();
      if (expiry == Clock::time_point::max()) {
        changed_.wait(lock);
      } else if (expiry > Clock::now()) {
        changed_.wait_until(lock, expiry);
      } else {
        reaping_ = true;
        remove(*next, lock);
        reaping_ = false;
        changed_.notify_all();
      }
    }
  }

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Entry> entries_;
  std::list<const Place*> queue_;
  Entry* leaving_ = nullptr;  // takes no new leases, because the first in the queue waits to unload it
  bool reaping_ = false;      // memory is being freed, so a load would find less than there is
  bool closing_ = false;
  std::thread reaper_;
};

Models::Models(ModelsOptions options) : registry_(std::make_unique<Registry>(std::move(options))) {}

Models::~Models() = default;

Lease Models::acquire(const ModelWish& wish) { return registry_->acquire(wish); }

void Models::unload(const std::string& name) { registry_->unload(name); }

std::vector<ModelFacts> Models::offered() const {
  if (pinned()) return {registry_->pinned_facts};
  std::vector<ModelFacts> all;
  for (const hub::CachedModel& model : hub::list_models(registry_->options.hub)) all.push_back(facts_of(model));
  return all;
}

ModelFacts Models::find(const std::string& name) const {
  if (pinned()) return registry_->pinned_facts;
  return facts_of(choose_model(hub::list_models(registry_->options.hub), name));
}

std::vector<ModelStatus> Models::loaded() const { return registry_->loaded(); }

std::string Models::pull(const std::string& name, const Progress& progress) const {
  const ModelsOptions& options = registry_->options;
  if (pinned() && equal_ignoring_case(without_latest(name), options.pinned_name)) return options.pinned_name;
  const hub::ModelName parsed = name_to_pull(name);
  return (options.hub.offline ? hub::obtain : hub::pull)(options.hub, parsed, {.progress = progress}).name.text();
}

const ModelSettings& Models::settings() const { return registry_->options.settings; }

bool Models::pinned() const { return registry_->is_pinned(); }

}  // namespace ridge::server
