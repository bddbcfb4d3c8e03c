#pragma once

#include <sys/resource.h>

namespace troupe {

/// Each connection takes a descriptor, and the usual soft limit is 1,024.
inline void allow_many_connections() {
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace troupe
