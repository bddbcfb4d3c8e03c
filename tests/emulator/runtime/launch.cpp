#include "tests/emulator/runtime/launch.hpp"

#include "tests/emulator/device/grid_runner.hpp"
#include "tests/emulator/device/traffic_meter.hpp"
#include "tests/emulator/runtime/machine.hpp"

using namespace troupe::emulator;

namespace {

constexpr unsigned most_threads = 1024;
constexpr std::size_t granted_shared_bytes = 48 << 10;

/// The current device, if the kernels are built for it.
device& kernel_device(machine& host) {
  device& current = host.current_device();
  require(host.chosen.image, cudaErrorNoKernelImageForDevice);
  return current;
}

std::size_t shared_limit(const device& owner, const void* kernel) {
  const auto asked = owner.shared_limits.find(kernel);
  return asked != owner.shared_limits.end() ? asked->second : granted_shared_bytes;
}

bool fits(dim3 size, dim3 most) {
  return size.x >= 1 && size.y >= 1 && size.z >= 1 && size.x <= most.x && size.y <= most.y &&
         size.z <= most.z;
}

void check_shape(const cudaLaunchConfig_t& config) {
  const dim3 block = config.blockDim;
  require(fits(config.gridDim, {0x7fffffff, 0xffff, 0xffff}), cudaErrorInvalidConfiguration,
          "a grid is empty or too large");
  require(
      fits(block, {most_threads, most_threads, 64}) && block.x * block.y * block.z <= most_threads,
      cudaErrorInvalidConfiguration, "a block is empty or too large");
  require(config.numAttrs == 0, cudaErrorNotSupported, "no attribute of a launch is emulated");
}

}  // namespace

cudaError_t troupe::emulator::launch_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                                            std::function<void()> body) {
  return api_call([&](machine& host) {
    const device& current = kernel_device(host);
    stream& queue = *host.stream_at(config.stream);
    require(&queue.owner() == &current, cudaErrorInvalidResourceHandle,
            "a kernel is launched in a stream of another device than the current one");
    check_shape(config);
    require(config.dynamicSmemBytes <= shared_limit(current, kernel), cudaErrorInvalidValue,
            "a launch has more shared memory than its kernel has reserved");
    kernel_launch launch{config.gridDim, config.blockDim, config.dynamicSmemBytes, std::move(body)};
    if (!queue.capturing) {
      ++host.counted.kernel_launches;
      host.fail_if_due(queue);
    }
    if (const dim3 block = config.blockDim; host.watcher) {
      host.watcher(kernel, block.x * block.y * block.z, config.dynamicSmemBytes);
    }
    queue.enqueue(activity::compute, [&host, number = current.number, launch = std::move(launch),
                                      is_in_graph = queue.capturing != nullptr] {
      host.counted.graph_kernels += is_in_graph ? 1 : 0;
      std::optional<traffic_meter> meter;
      if (host.chosen.traffic) {
        meter.emplace(host.counted.traffic);
      }
      run_grid(launch, number, host.memory, host.order);
    });
  });
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return api_call([&](machine& host) {
    device& current = kernel_device(host);
    require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize, cudaErrorNotSupported,
            "of a kernel's attributes, only the size of its shared memory is emulated");
    require(value >= 0 && static_cast<std::size_t>(value) <= host.most_shared_bytes(),
            cudaErrorInvalidValue, "a kernel reserves more shared memory than the device has");
    current.shared_limits[kernel] = value;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return api_call([&](machine& host) {
    const device& current = kernel_device(host);
    *attributes = {};
    attributes->maxThreadsPerBlock = most_threads;
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(shared_limit(current, kernel));
    attributes->binaryVersion = attributes->ptxVersion = host.chosen.capability;
  });
}
