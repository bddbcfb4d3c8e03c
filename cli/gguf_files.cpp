#include "cli/gguf_files.hpp"

#include <fmt/core.h>

#include "model/fingerprint.hpp"
#include "model/gguf/architectures.hpp"
#include "model/gguf/gguf_generation.hpp"
#include "model/gguf/gguf_weights.hpp"
#include "text/tokenizer/gguf_definition.hpp"

namespace troupe {
namespace {

gguf_tokenizer_keys tokenizer_keys_of(const gguf_file& file) {
  const config& metadata = file.metadata();
  const auto flag = [&](const char* key) {
    return metadata.has(key) ? std::optional(metadata.flag(key, false)) : std::nullopt;
  };
  if (const char* key = "tokenizer.ggml.remove_extra_whitespaces"; flag(key) == true) {
    throw metadata.fault(key, "is not supported");
  }
  return {.model = metadata.text("tokenizer.ggml.model"),
          .pre = metadata.text("tokenizer.ggml.pre", ""),
          .tokens = file.texts("tokenizer.ggml.tokens"),
          .merges = file.texts("tokenizer.ggml.merges"),
          .scores = file.numbers("tokenizer.ggml.scores"),
          .token_types = file.numbers("tokenizer.ggml.token_type"),
          .bos = gguf_token_for(file, "bos"),
          .eos = gguf_token_for(file, "eos"),
          .add_bos = flag("tokenizer.ggml.add_bos_token"),
          .add_eos = flag("tokenizer.ggml.add_eos_token") == true,
          .add_space_prefix = flag("tokenizer.ggml.add_space_prefix"),
          .is_phi3 = metadata.text("general.architecture", "") == "phi3"};
}

template_texts template_texts_of(const gguf_file& file) {
  const config& metadata = file.metadata();
  template_texts texts{.origin = file.parts().front().string()};
  for (const auto& [name, key] : {std::pair("default", "tokenizer.chat_template"),
                                  std::pair("tool_use", "tokenizer.chat_template.tool_use")}) {
    if (metadata.has(key)) {
      texts.templates[name] = metadata.text(key);
    }
  }
  for (const auto& [name, role] :
       {std::pair("bos_token", "bos"), std::pair("eos_token", "eos"),
        std::pair("unk_token", "unknown"), std::pair("pad_token", "padding")}) {
    if (const auto id = gguf_token_for(file, role)) {
      texts.special_tokens[name] = file.texts("tokenizer.ggml.tokens")[*id];
    }
  }
  return texts;
}

class files_in_gguf final : public model_files {
public:
  explicit files_in_gguf(const std::filesystem::path& path)
      : file_(std::make_shared<const gguf_file>(path)) {}

  config read_config() const override { return read_gguf_config(*file_); }
  std::unique_ptr<tensor_store> open_tensors() const override { return open_gguf_tensors(file_); }

  model_spec as_stored(const model_spec& spec) const override {
    return as_stored_in_gguf(spec, file_);
  }

  bool has_tokenizer() const override { return file_->metadata().has("tokenizer.ggml.model"); }

  tokenizer read_tokenizer() const override {
    const gguf_tokenizer_keys keys = tokenizer_keys_of(*file_);
    try {
      return tokenizer(define_gguf_tokenizer(keys));
    } catch (const error& failure) {
      throw file_->fault(fmt::format("has a tokenizer that cannot be used: {}", failure.what()));
    }
  }

  std::optional<chat_template> read_chat_template(
      const std::string& source_override) const override {
    return chat_template::from_texts(template_texts_of(*file_), source_override);
  }

  generation_config read_generation() const override { return read_gguf_generation(*file_); }

  std::function<std::string()> fingerprint_later() const override {
    return fingerprint_listed_files_later(file_->parts());
  }

  std::optional<std::filesystem::path> folder() const override { return std::nullopt; }

private:
  std::shared_ptr<const gguf_file> file_;
};

}  // namespace

std::unique_ptr<model_files> open_gguf_files(const std::filesystem::path& path) {
  return std::make_unique<files_in_gguf>(path);
}

}  // namespace troupe
