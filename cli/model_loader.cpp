#include "cli/model_loader.hpp"

#include "cli/request_side.hpp"
#include "cli/worker_briefing.hpp"

namespace troupe {

loaded_model load_model_here(const serve_options& options, const memory_divisions& divisions) {
  request_side requests(options, divisions);
  return requests.join(load_devices(options, requests));
}

loaded_model load_model(const serve_options& options, const memory_divisions& divisions) {
  if (!options.worker.has_own_process) {
    return load_model_here(options, divisions);
  }
  request_side requests(options, divisions);
  return requests.join(load_in_worker(options, requests));
}

}  // namespace troupe
