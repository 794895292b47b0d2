#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>
#include <thread>

namespace ridge::hub {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr long kPartialContent = 206;

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

// A header of the last answer, with anything that a terminal would act on replaced.
std::string header_of(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  std::string value = curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
  std::ranges::replace_if(value, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return value;
}

// One request's state. libcurl is C, so its callbacks keep exceptions here rather than throw through it.
struct Transfer {
  static size_t on_data(char* data, size_t /*size*/, size_t count, void* pointer) {
    auto& self = *static_cast<Transfer*>(pointer);
    const uint64_t start = status_of(self.curl) == kPartialContent ? self.request.offset : 0;
    self.last_heard = Clock::now();
    if (!self.guard([&] { self.request.receive(start + self.received, {data, count}); })) return 0;
    self.received += count;
    return count;
  }

  static int on_tick(void* pointer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& self = *static_cast<Transfer*>(pointer);
    const auto check = [&] {
      self.request.tick();
      if (Clock::now() - self.last_heard < self.stall_timeout) return;
      throw TransientError(fmt::format("the server sent nothing for {} s", self.stall_timeout.count()), 0s);
    };
    return self.guard(check) ? 0 : 1;
  }

  bool guard(const std::function<void()>& work) {
    try {
      if (!failure) work();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }

  CURL* curl;
  const Request& request;
  std::chrono::seconds stall_timeout;
  Clock::time_point last_heard = Clock::now();
  uint64_t received = 0;
  std::exception_ptr failure;
};

void configure(CURL* curl, const Settings& settings) {
  constexpr long kMaxRedirects = 10;
  constexpr long kBufferBytes = 1 << 19;
  constexpr long kConnectSeconds = 15;
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "ridge");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, settings.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::on_data);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Transfer::on_tick);
  if (!settings.certificate_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificate_file.c_str());
  if (settings.token.empty()) return;
  if (std::ranges::any_of(settings.token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw InputError("the Hugging Face token holds a blank or a line end; check HF_TOKEN and the token file");
  }
  // libcurl drops credentials when a redirect changes the host, the port or the scheme.
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
}

[[noreturn]] void throw_status(CURL* curl, const Settings& settings) {
  const long status = status_of(curl);
  const std::string reason = header_of(curl, "X-Error-Message");
  const std::string answer = fmt::format("{} answered {}{}", settings.endpoint, status,
                                         reason.empty() ? "" : fmt::format(" ({:.200})", reason));
  if (status == 408 || status == 429 || status >= 500) {
    curl_off_t wait = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait);
    throw TransientError(answer, std::chrono::seconds(std::clamp<curl_off_t>(wait, 0, 60)));
  }
  // The hub answers a stranger with 401 for a repository that does not exist, as for one that is private.
  if (status == 401 || status == 403) {
    if (!settings.access_advice.empty()) throw IoError("{}. {}", answer, settings.access_advice);
    throw IoError("{}. Check the name; a private or gated model needs its terms accepted and {}", answer,
                  settings.token.empty() ? "a token in HF_TOKEN" : "an HF_TOKEN that may read it");
  }
  if (status == 404) throw NotFoundError("{}: not found. Check the name", answer);
  throw IoError("{}", answer);
}

[[noreturn]] void throw_failure(CURL* curl, CURLcode code, std::string_view detail, const Settings& settings) {
  if (detail.empty()) detail = curl_easy_strerror(code);
  switch (code) {
    case CURLE_HTTP_RETURNED_ERROR:
      throw_status(curl, settings);
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
      throw TransientError(fmt::format("the connection was cut ({})", detail), 0s);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      throw NetworkError("cannot trust {} ({}); CURL_CA_BUNDLE or SSL_CERT_FILE names the certificates to trust",
                         settings.endpoint, detail);
    default:
      throw NetworkError("cannot reach {} ({})", settings.endpoint, detail);
  }
}

}  // namespace

HttpClient::HttpClient(Settings settings)
    : settings_(std::move(settings)), handle_(curl_easy_init(), curl_easy_cleanup) {
  if (!handle_) throw IoError("libcurl did not start");
  configure(handle_.get(), settings_);
}

std::string HttpClient::get(const Request& request) {
  CURL* curl = handle_.get();
  Transfer transfer{.curl = curl, .request = request, .stall_timeout = settings_.stall_timeout};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::string range = fmt::format("{}-{}", request.offset,
                                        request.length == 0 ? "" : std::to_string(request.offset + request.length - 1));
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      request.accept.empty() ? nullptr : curl_slist_append(nullptr, ("Accept: " + request.accept).c_str()),
      curl_slist_free_all);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, request.head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
  curl_easy_setopt(curl, CURLOPT_URL, (settings_.endpoint + request.path).c_str());
  curl_easy_setopt(curl, CURLOPT_RANGE, range == "0-" ? nullptr : range.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(curl);
  // Closing a connection later must not reach these locals.
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, nullptr);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) throw_failure(curl, code, detail.data(), settings_);
  return header("Link");
}

std::string HttpClient::header(const char* name) const { return header_of(handle_.get(), name); }

void with_retries(const std::function<void()>& attempt, const std::function<uint64_t()>& progress,
                  const std::function<void()>& tick) {
  constexpr int kAttempts = 4;
  uint64_t furthest = progress();
  bool answered = false;
  for (int failures = 1;; ++failures) {
    Clock::duration pause{};
    try {
      return attempt();
    } catch (const NetworkError& error) {
      // With no network at all, fail at once; a network that drops out midway may come back.
      const auto* transient = dynamic_cast<const TransientError*>(&error);
      answered = answered || transient != nullptr;
      if (progress() > furthest) failures = 1;
      furthest = std::max(furthest, progress());
      if (!answered || failures == kAttempts) throw;
      pause = std::max<Clock::duration>(transient != nullptr ? transient->retry_after : 0s, 25ms * (1 << 2 * failures));
    }
    for (const auto resume = Clock::now() + pause; Clock::now() < resume; std::this_thread::sleep_for(20ms)) tick();
  }
}

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = (byte < 0x80 && std::isalnum(byte) != 0) || c == '/' || c == '.' || c == '-' || c == '_';
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace ridge::hub
