#include "cli/model_files.hpp"

#include "cli/gguf_files.hpp"
#include "model/checkpoint.hpp"
#include "model/fingerprint.hpp"
#include "model/quantized/quantized_checkpoint.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

class files_in_folder final : public model_files {
public:
  explicit files_in_folder(fs::path folder) : folder_(std::move(folder)) {}

  config read_config() const override { return config::read(folder_ / "config.json"); }

  std::unique_ptr<tensor_store> open_tensors() const override {
    if (auto settings = read_checkpoint_quantization(folder_)) {
      return std::make_unique<quantized_checkpoint>(folder_, *std::move(settings));
    }
    return std::make_unique<checkpoint>(folder_);
  }

  model_spec as_stored(const model_spec& spec) const override { return spec; }

  bool has_tokenizer() const override { return fs::exists(folder_ / "tokenizer.json"); }
  tokenizer read_tokenizer() const override { return tokenizer::load(folder_ / "tokenizer.json"); }

  std::optional<chat_template> read_chat_template(
      const std::string& source_override) const override {
    return chat_template::load(folder_, source_override);
  }

  generation_config read_generation() const override { return read_generation_config(folder_); }

  std::function<std::string()> fingerprint_later() const override {
    // Of the settings that may lie outside config.json, the tensors' shapes imply all others.
    const auto settings = read_checkpoint_quantization(folder_);
    const char* variant = settings && settings->lowers_zero_points ? "-gptq1" : "";
    return [of_files = fingerprint_files_later(folder_), variant] { return of_files() + variant; };
  }

  std::optional<fs::path> folder() const override { return folder_; }

private:
  fs::path folder_;
};

}  // namespace

fs::path past_links(const fs::path& place) {
  // A file keeps its name, by which its other parts are found.
  return fs::is_directory(place)
             ? fs::canonical(place)
             : fs::canonical(fs::absolute(place).parent_path()) / place.filename();
}

std::unique_ptr<model_files> open_model_files(const fs::path& place) {
  return fs::is_directory(place) ? std::make_unique<files_in_folder>(place)
                                 : open_gguf_files(place);
}

}  // namespace troupe
