#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace troupe {

struct child_command {
  std::vector<std::string> arguments;  ///< Without the program's name.
  int number = 0;                      ///< Tells the children of one server apart.
};

/// This same program in another process, which ends with this one at the latest.
class child_process {
public:
  /// The child has the `descriptors` from 3 on. `on_end` gets what `waitpid` tells, on another
  /// thread. Throws `error`.
  child_process(const child_command& command, std::span<const int> descriptors,
                std::function<void(int status)> on_end);
  /// Kills it, and waits for that.
  ~child_process();

  void kill();

private:
  void await_end(const std::function<void(int)>& on_end);

  std::mutex mutex_;
  pid_t id_ = 0;  ///< Until it is reaped, when another process may get it.
  /// It starts the child, since the kernel kills that when the thread ends, and not the process.
  std::thread keeper_;
};

/// In a child, its command. It is bound to its parent from then on.
std::optional<child_command> become_child();

}  // namespace troupe
