#pragma once

#include <future>

#include "cli/device_loader.hpp"
#include "cli/model_files.hpp"
#include "cli/model_loader.hpp"

namespace troupe {

/// Loads what requests need of a model: its tokenizer, template, vision tower and adapters.
class request_side final : public load_partner {
public:
  request_side(const serve_options& options, const memory_divisions& divisions)
      : options_(options), divisions_(divisions) {}

  memory_divisions divisions() const override { return divisions_; }
  std::size_t hear_of_files(const std::filesystem::path& place, number_type weight_type) override;
  void hear_that_it_fits() override;
  int vocabulary() override { return describing_.get().vocabulary; }
  std::shared_ptr<page_table> make_page_table(int replica, int groups, int blocks) override;

  loaded_model join(loaded_devices devices);

private:
  const serve_options& options_;
  memory_divisions divisions_;
  std::unique_ptr<model_files> files_;
  model_spec spec_;
  adapter_setup adapters_;
  std::shared_ptr<image_reader> images_;
  std::function<std::string()> files_fingerprint_;
  std::shared_future<served_model> describing_;
  std::future<std::string> hashing_;
};

}  // namespace troupe
