#pragma once

#include "text/tokenizer/definition.hpp"
#include "text/tokenizer/setting.hpp"

// Each reads one section of tokenizer.json, given the whole file, and throws an `error` that names
// any step that Troupe lacks.

namespace troupe {

normalizer read_normalizer(const setting& file);
token_frame read_post_processor(const setting& file);
token_decoder read_decoder(const setting& file);

/// Also throws if it does not go with the other two.
pre_tokenizer read_pre_tokenizer(const setting& file, const normalizer& normalization,
                                 const token_decoder& decoding);

}  // namespace troupe
