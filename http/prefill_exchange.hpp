#pragma once

#include <memory>

#include "actors/generation_service.hpp"
#include "http/exchange.hpp"

namespace troupe {

/// Reads a prompt for another server, and sends its blocks while later ones are still computed,
/// never more than one piece ahead of the socket. `place` is kept until the end.
std::unique_ptr<exchange> reply_with_blocks(http_request request, generation_service& service,
                                            std::shared_ptr<void> place,
                                            const exchange_context& context);

}  // namespace troupe
