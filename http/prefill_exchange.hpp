#pragma once

#include <memory>

#include "http/exchange.hpp"
#include "http/model_set.hpp"

namespace troupe {

/// Reads a prompt for another server, and sends its blocks while later ones are still computed,
/// never more than one piece ahead of the socket. `place` is kept until the end. With a `secret`,
/// only a caller who has it too is answered, and the blocks are signed.
std::unique_ptr<exchange> reply_with_blocks(http_request request, const model_set& models,
                                            std::string secret, std::shared_ptr<void> place,
                                            const exchange_context& context);

}  // namespace troupe
