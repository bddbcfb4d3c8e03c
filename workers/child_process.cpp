#include "workers/child_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <future>
#include <iostream>
#include <sstream>
#include <system_error>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "workers/protocol.hpp"

namespace troupe {
namespace {

/// Holds the parent's id and the child's number.
constexpr const char* role_variable = "TROUPE_WORKER_OF";

/// A file in memory, for the child's standard input. Arguments can hold the secrets of a config
/// file, and every user could read them in its command line. Its number is negative if that fails.
descriptor file_of(const std::vector<std::string>& arguments) {
  std::string bytes;
  for (const std::string& argument : arguments) {
    bytes.append(argument).push_back('\0');
  }
  descriptor file(memfd_create("troupe-arguments", MFD_CLOEXEC));
  const bool is_whole = pwrite(file.number(), bytes.data(), bytes.size(), 0) == std::ssize(bytes);
  return is_whole ? std::move(file) : descriptor(-1);
}

/// Gives the child's id, or the negative cause of a failure.
pid_t spawn(const child_command& command, std::span<const int> descriptors) {
  const int end = line_layout::first + static_cast<int>(descriptors.size());
  std::vector<descriptor> copies;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  copies.push_back(file_of(command.arguments));
  posix_spawn_file_actions_adddup2(&actions, copies.back().number(), STDIN_FILENO);
  for (int target = line_layout::first; const int source : descriptors) {
    // Above all targets, so that none overwrites a later source.
    copies.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, end));
    posix_spawn_file_actions_adddup2(&actions, copies.back().number(), target++);
  }
  // A client's socket would otherwise stay open for as long as the child lives.
  posix_spawn_file_actions_addclosefrom_np(&actions, end);

  std::string name = "troupe-worker";
  std::array<char*, 2> arguments{name.data()};
  std::string role = fmt::format("{}={} {}", role_variable, getpid(), command.number);
  std::vector<char*> environment{role.data()};
  for (char** entry = environ; environment.back() != nullptr; ++entry) {
    environment.push_back(*entry);
  }
  pid_t id = 0;
  const auto is_missing = [](const descriptor& copy) { return copy.number() < 0; };
  // By this name it is the same program even after an upgrade has replaced the file.
  const int failure = std::ranges::any_of(copies, is_missing)
                          ? EMFILE
                          : posix_spawn(&id, "/proc/self/exe", &actions, nullptr, arguments.data(),
                                        environment.data());
  posix_spawn_file_actions_destroy(&actions);
  return failure == 0 ? id : -failure;
}

}  // namespace

child_process::child_process(const child_command& command, std::span<const int> descriptors,
                             std::function<void(int)> on_end) {
  // Whoever started the server may have had it ignored, and the status would then be lost.
  std::signal(SIGCHLD, SIG_DFL);
  std::promise<pid_t> promise;
  std::future<pid_t> started = promise.get_future();
  keeper_ = std::thread([&, promise = std::move(promise), on_end = std::move(on_end)]() mutable {
    const pid_t id = spawn(command, descriptors);
    id_ = std::max(id, 0);
    promise.set_value(id);
    if (id > 0) {
      await_end(on_end);
    }
  });
  if (const pid_t id = started.get(); id < 0) {
    keeper_.join();
    throw error(error_kind::unavailable,
                fmt::format("cannot start a worker process: {}; "
                            "--distributed-executor-backend uni does without one",
                            std::generic_category().message(-id)));
  }
}

child_process::~child_process() {
  kill();
  keeper_.join();
}

void child_process::kill() {
  const std::scoped_lock lock(mutex_);
  if (id_ > 0) {
    ::kill(id_, SIGKILL);
  }
}

void child_process::await_end(const std::function<void(int)>& on_end) {
  siginfo_t ended = {};
  while (waitid(P_PID, id_, &ended, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  int status = 0;
  {
    const std::scoped_lock lock(mutex_);
    waitpid(std::exchange(id_, 0), &status, 0);
  }
  on_end(status);
}

std::optional<child_command> become_child() {
  const char* role = std::getenv(role_variable);
  if (role == nullptr) {
    return std::nullopt;
  }
  pid_t parent = 0;
  child_command command;
  std::istringstream(role) >> parent >> command.number;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) {
    std::_Exit(1);  // It has ended already.
  }
  prctl(PR_SET_NAME, "troupe-worker");
  // A terminal and systemd signal all processes, but the streams that finish still need this one.
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  for (std::string argument; std::getline(std::cin, argument, '\0');) {
    command.arguments.push_back(argument);
  }
  return command;
}

}  // namespace troupe
