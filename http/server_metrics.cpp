#include "http/server_metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <utility>

#include "base/version.hpp"

namespace troupe {
namespace {

using prometheus::Family;

constexpr int client_left_status = 499;

double resident_bytes() {
  double all_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

}  // namespace

/// The names are those of vLLM's API server.
struct server_metrics::instruments {
  Family<prometheus::Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  Family<prometheus::Gauge>& gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }

  void record(std::string_view method, std::string_view handler, int status, duration elapsed) {
    std::map<std::string, std::string> labels{{"method", std::string(method)},
                                              {"handler", std::string(handler)}};
    durations.Add(labels, duration_bounds).Observe(to_seconds(elapsed));
    labels["status"] = std::to_string(status / 100) + "xx";
    requests.Add(labels).Increment();
  }

  prometheus::Registry registry;
  Family<prometheus::Counter>& requests =
      counters("http_requests_total", "Calls of the API that have ended.");
  Family<prometheus::Histogram>& durations = prometheus::BuildHistogram()
                                                 .Name("http_request_duration_seconds")
                                                 .Help("From a call's arrival to its reply's end.")
                                                 .Register(registry);
  prometheus::Histogram::BucketBoundaries duration_bounds{0.01, 0.1, 0.5, 1, 5, 10, 60, 300};
  prometheus::Gauge& open =
      gauges("http_requests_inprogress", "Calls of the API that are being answered.").Add({});
  prometheus::Counter& processor_time =
      counters("process_cpu_seconds_total", "Processor time of the server's process.").Add({});
  prometheus::Gauge& memory =
      gauges("process_resident_memory_bytes", "Resident memory of the server's process.").Add({});
};

class server_metrics::counted_exchange final : public exchange {
public:
  counted_exchange(std::unique_ptr<exchange> inner, std::string_view method,
                   std::string_view handler, time_point arrival, instruments& into)
      : inner_(std::move(inner)),
        method_(method),
        handler_(handler),
        arrival_(arrival),
        instruments_(&into) {
    instruments_->open.Increment();
  }

  ~counted_exchange() override { finish(); }

  reply_part poll() override {
    reply_part part = inner_->poll();
    if (part.head) {
      status_ = part.head->status;
    }
    if (part.last) {
      finish();
    }
    return part;
  }

  time_point next_poll() const override { return inner_->next_poll(); }
  void abort(const error_info& reason) override { inner_->abort(reason); }

private:
  void finish() {
    if (instruments* const into = std::exchange(instruments_, nullptr)) {
      into->open.Decrement();
      into->record(method_, handler_, status_, steady_clock::now() - arrival_);
    }
  }

  std::unique_ptr<exchange> inner_;
  std::string_view method_;
  std::string_view handler_;
  time_point arrival_;
  instruments* instruments_;  ///< Null once it has been counted.
  int status_ = client_left_status;
};

server_metrics::server_metrics() : instruments_(std::make_unique<instruments>()) {
  instruments_->gauges("troupe:build_info", "The program's version.")
      .Add({{"version", std::string(version())}})
      .Set(1);
  instruments_->gauges("process_start_time_seconds", "When serving began, in Unix time.")
      .Add({})
      .Set(static_cast<double>(std::time(nullptr)));
}

server_metrics::~server_metrics() = default;

std::unique_ptr<exchange> server_metrics::count(std::unique_ptr<exchange> begun,
                                                std::string_view method, std::string_view handler,
                                                time_point arrival) {
  return std::make_unique<counted_exchange>(std::move(begun), method, handler, arrival,
                                            *instruments_);
}

std::string server_metrics::text() const {
  const double seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  prometheus::Counter& used = instruments_->processor_time;
  used.Increment(std::max(0.0, seconds - used.Value()));
  instruments_->memory.Set(resident_bytes());
  return prometheus::TextSerializer().Serialize(instruments_->registry.Collect());
}

}  // namespace troupe
