#pragma once

#include "model/config.hpp"
#include "model/gguf/gguf_file.hpp"

namespace troupe {

/// The config.json that the file's metadata stands for. Throws `error` for an architecture that
/// Troupe lacks, and for any of its keys that would go unheeded.
config read_gguf_config(const gguf_file& file);

/// Whether the converter has interleaved the halves of each head of queries and keys.
bool has_paired_heads(const gguf_file& file);

}  // namespace troupe
