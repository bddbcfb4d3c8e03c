#pragma once

namespace troupe {

/// From now on, SIGINT ends the system call that it meets, and not the process.
void catch_interruptions();

/// Whether SIGINT has come since the last call.
bool take_interruption();

}  // namespace troupe
