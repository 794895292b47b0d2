#include "server/load/client.h"

#include <curl/curl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <list>

#include "base/ascii.h"
#include "base/elapsed.h"
#include "base/error.h"

namespace ridge::server::load {
namespace {

using Clock = std::chrono::steady_clock;

constexpr long kOk = 200;
constexpr long kConnectSeconds = 15;
constexpr long kSilenceSeconds = 1800;
constexpr int kPollMs = 100;
constexpr size_t kLongestExcerpt = 400;
constexpr size_t kLargestGet = 16 << 20;

class Transfer {
 public:
  Transfer(CURLM* multi, const Endpoint& endpoint, std::string_view path, const Call& call)
      : multi_(multi), url_(endpoint.url + std::string(path)), call_(call), body_(call.body ? call.body() : "") {
    if (curl_ == nullptr) throw std::bad_alloc();
    if (!endpoint.api_key.empty()) add_header("Authorization: Bearer " + endpoint.api_key);
    if (call.body) {
      add_header("Content-Type: application/json");
      add_header("Expect:");
      curl_easy_setopt(curl_, CURLOPT_POSTFIELDS, body_.c_str());
    }
    curl_easy_setopt(curl_, CURLOPT_URL, url_.c_str());
    curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, headers_);
    curl_easy_setopt(curl_, CURLOPT_PROXY, "");
    curl_easy_setopt(curl_, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_TIME, kSilenceSeconds);
    curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl_, CURLOPT_WRITEDATA, this);
    curl_multi_add_handle(multi_, curl_);
  }

  ~Transfer() {
    curl_multi_remove_handle(multi_, curl_);
    curl_easy_cleanup(curl_);
    curl_slist_free_all(headers_);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  CURL* handle() const { return curl_; }

  void finish(CURLcode result) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status() != kOk && status() != 0) throw IoError("{} answered {}: {}", url_, status(), excerpt(complaint_));
    if (result != CURLE_OK) throw IoError("{} failed: {}", url_, curl_easy_strerror(result));
    if (call_.finish) call_.finish();
  }

 private:
  void add_header(const std::string& line) { headers_ = curl_slist_append(headers_, line.c_str()); }

  long status() const {
    long status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  // An exception must not pass through libcurl.
  static size_t on_data(char* data, size_t /*size*/, size_t count, void* pointer) {
    auto& self = *static_cast<Transfer*>(pointer);
    try {
      if (self.status() != kOk) return self.complaint_.append(data, count).size() > kLongestExcerpt ? 0 : count;
      self.call_.receive({data, count}, seconds_since(self.start_));
      return count;
    } catch (...) {
      self.failure_ = std::current_exception();
      return 0;
    }
  }

  CURLM* multi_;
  std::string url_;
  const Call& call_;
  std::string body_;
  CURL* curl_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
  std::string complaint_;
  std::exception_ptr failure_;
  Clock::time_point start_ = Clock::now();
};

Endpoint normalized(Endpoint endpoint) {
  std::string& url = endpoint.url;
  const size_t mark = url.find("://");
  const std::string scheme = url.substr(0, mark);
  if (url.empty() ||
      (mark != url.npos && !equal_ignoring_case(scheme, "http") && !equal_ignoring_case(scheme, "https"))) {
    throw UsageError("'{}' is no server's address; write one such as http://localhost:8080", url);
  }
  if (mark == url.npos) url.insert(0, "http://");
  while (url.ends_with('/')) url.pop_back();
  if (!url.ends_with("/v1")) url += "/v1";
  if (excerpt(endpoint.api_key) != endpoint.api_key.substr(0, kLongestExcerpt)) {
    throw UsageError("an API key has to be printable ASCII");
  }
  return endpoint;
}

}  // namespace

std::string excerpt(std::string_view text) {
  std::string shown(text.substr(0, kLongestExcerpt));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, ' ');
  return shown;
}

// Serves only the sockets that are ready. curl_multi_perform() would visit every transfer for every token.
class Client::Reactor {
 public:
  Reactor() {
    if (multi_ == nullptr || epoll_ < 0) throw IoError("cannot set up libcurl");
    curl_multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
  }
  ~Reactor() {
    curl_multi_cleanup(multi_);
    close(epoll_);
  }
  Reactor(const Reactor&) = delete;
  Reactor& operator=(const Reactor&) = delete;

  CURLM* multi() const { return multi_; }

  // Waits a short while at most.
  void advance() {
    long timer_ms = -1;
    curl_multi_timeout(multi_, &timer_ms);
    std::array<epoll_event, 64> events;
    const int wait_ms = timer_ms < 0 || timer_ms > kPollMs ? kPollMs : static_cast<int>(timer_ms);
    const int ready = epoll_wait(epoll_, events.data(), events.size(), wait_ms);
    for (int i = 0; i < ready; ++i) {
      const uint32_t happened = events[i].events;
      act(events[i].data.fd,
          ((happened & ~EPOLLOUT) != 0 ? CURL_CSELECT_IN : 0) | ((happened & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0));
    }
    if (ready <= 0 || timer_ms == 0) act(CURL_SOCKET_TIMEOUT, 0);
  }

 private:
  static int on_socket(CURL* /*curl*/, curl_socket_t socket, int wish, void* pointer, void* /*socket_data*/) {
    const int epoll = static_cast<Reactor*>(pointer)->epoll_;
    epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
    if (wish == CURL_POLL_REMOVE) return 0;
    epoll_event event{
        .events = ((wish & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) | ((wish & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
        .data = {.fd = socket}};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event);
  }

  void act(curl_socket_t socket, int happened) {
    int running = 0;
    const CURLMcode code = curl_multi_socket_action(multi_, socket, happened, &running);
    if (code != CURLM_OK) throw IoError("libcurl failed: {}", curl_multi_strerror(code));
  }

  CURLM* multi_ = curl_multi_init();
  int epoll_ = epoll_create1(EPOLL_CLOEXEC);
};

Client::Client(Endpoint endpoint) : endpoint_(normalized(std::move(endpoint))), reactor_(std::make_unique<Reactor>()) {}

Client::~Client() = default;

std::string Client::get(std::string_view path, const Progress& progress) {
  std::string body;
  const auto receive = [&](std::string_view piece, double /*seconds*/) {
    if (body.append(piece).size() > kLargestGet) throw IoError("{}{} gave an endless reply", endpoint_.url, path);
  };
  run(path, {Call{.receive = receive}}, 1, progress);
  return body;
}

double Client::run(std::string_view path, const std::vector<Call>& calls, int at_once, const Progress& progress) {
  const Clock::time_point start = Clock::now();
  std::list<Transfer> active;
  for (size_t started = 0; started < calls.size() || !active.empty();) {
    while (started < calls.size() && std::ssize(active) < at_once)
      active.emplace_back(reactor_->multi(), endpoint_, path, calls[started++]);
    if (progress) progress("requests", started - active.size(), calls.size());
    reactor_->advance();
    int count = 0;
    while (const CURLMsg* message = curl_multi_info_read(reactor_->multi(), &count)) {
      const auto done = std::ranges::find(active, message->easy_handle, &Transfer::handle);
      done->finish(message->data.result);
      active.erase(done);
    }
  }
  return seconds_since(start);
}

}  // namespace ridge::server::load
