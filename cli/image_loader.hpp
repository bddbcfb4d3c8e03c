#pragma once

#include <functional>
#include <memory>

#include "base/image_reader.hpp"
#include "cli/model_files.hpp"
#include "cli/serve_options.hpp"
#include "model/model_spec.hpp"

namespace troupe {

/// The model that the features are for.
struct text_side {
  const model_spec& spec;
  number_type weight_type;  ///< On a GPU, also that of the tower's matrices.
  std::function<std::shared_ptr<const tokenizer>()> await_tokenizer;
};

/// Loads the model's vision tower onto the first rank's device. Null if there is none to load.
std::shared_ptr<image_reader> load_image_reader(const serve_options& options,
                                                const model_files& files, const text_side& text);

}  // namespace troupe
