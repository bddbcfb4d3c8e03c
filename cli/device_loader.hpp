#pragma once

#include "base/placed_model.hpp"
#include "cli/capacity.hpp"
#include "cli/load_partner.hpp"

namespace troupe {

/// What is settled as a model is put on its devices.
struct device_facts {
  capacity room;
  kv_shape kv;
  std::string arithmetic;   ///< See `served_model`.
  std::string draft_place;  ///< See `draft_plan`.
};

struct loaded_devices {
  placed_model model;
  device_facts facts;
};

/// What a worker has to keep of the one that it replaces.
struct earlier_load {
  std::string place;
  std::string draft_place;
  capacity room;
};

/// Finds or downloads the model and puts it on the devices. Throws `error`.
loaded_devices load_devices(const serve_options& options, load_partner& partner,
                            const std::optional<earlier_load>& earlier = {});

}  // namespace troupe
