#pragma once

#include "actors/generation_service.hpp"
#include "http/model_set.hpp"

namespace troupe {

/// A model's contexts as one API key sees them: its own, and the operator's, which it cannot
/// change. Those of other keys are not there. Without an owner, all are its own.
class owned_contexts final : public context_service {
public:
  owned_contexts(const hosted_model& home, std::string owner)
      : home_(home), all_(home.service->contexts()), owner_(std::move(owner)) {}

  const served_model& model() const { return home_.service->model(); }

  /// Makes the request the owner's, with the contexts that it names. Throws `error`.
  void claim(generation_request& request) const;

  std::vector<context_info> list() override;
  shown_context show(const std::string& id) override;
  context_info fork(const std::string& id, const context_label& copy) override;
  context_info rewind(const std::string& id, int tokens) override;
  void remove(const std::string& id) override;
  std::unique_ptr<held_context> hold(const std::string& id) override;
  context_info import(const context_label& label, context_content content, int kv_tokens,
                      const block_filler& fill) override;
  int quota_tokens() const override { return all_.quota_tokens(); }

private:
  bool is_operators(const std::string& id) const;
  std::string id_to_read(const std::string& id) const;
  std::string id_to_change(const std::string& id, const char* param) const;
  context_label label_to_make(const context_label& label) const;

  const hosted_model& home_;
  context_service& all_;
  std::string owner_;
};

}  // namespace troupe
