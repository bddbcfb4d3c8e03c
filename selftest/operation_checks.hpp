#pragma once

#include "selftest/examination.hpp"

namespace troupe::selftest {

void check_embed(examination& exam);
void check_rotations(examination& exam);
void check_normalize(examination& exam);
void check_normalize_invariance(examination& exam);
void check_soft_cap(examination& exam);
void check_activations(examination& exam);
void check_select_outputs(examination& exam);
void check_pool_outputs(examination& exam);
void check_join_columns(examination& exam);

void check_load_matrix(examination& exam);
void check_linear(examination& exam);
void check_linear_invariance(examination& exam);

void check_adapted_linear(examination& exam);
void check_adapted_invariance(examination& exam);

void check_quantized_embed(examination& exam);
void check_quantized_linear(examination& exam);
void check_quantized_invariance(examination& exam);
void check_quantized_adapters(examination& exam);
void check_quantized_experts(examination& exam);

void check_route(examination& exam);
void check_mix_experts(examination& exam);
void check_experts_invariance(examination& exam);
void check_rounds(examination& exam);

void check_store_heads(examination& exam);
void check_attend(examination& exam);
void check_caps_and_sinks(examination& exam);
void check_spans(examination& exam);
void check_latent_attention(examination& exam);
void check_linear_by_head(examination& exam);
void check_attend_invariance(examination& exam);
void check_micro_batches(examination& exam);
void check_window(examination& exam);

void check_blocks(examination& exam);
void check_layer_groups(examination& exam);

void check_sample(examination& exam);
void check_sample_penalties(examination& exam);
void check_sample_invariance(examination& exam);
void check_score(examination& exam);
void check_read_out(examination& exam);

void check_steps(examination& exam);
void check_drafts(examination& exam);

}  // namespace troupe::selftest
