#include <cmath>

#include "tests/emulator/tests/rig.hpp"

using namespace troupe;
using namespace troupe::test;

TEST_CASE("pinned memory is read when the copy runs, and pageable memory at the call") {
  cudaStream_t stream = start_emulator();
  int* const values = on_device<int>(2);
  int* const locked = pinned<int>(1);
  int pageable = *locked = 1;
  must(copy(values, locked, 1, stream));
  must(copy(values + 1, &pageable, 1, stream));
  pageable = *locked = 2;
  CHECK(download(values, 2, stream) == std::vector{2, 1});
}

TEST_CASE("a stream runs only as far as the event that is awaited") {
  cudaStream_t stream = start_emulator();
  cudaEvent_t event = make_event();
  const float* const one = upload<float>({1}, stream);
  auto* const results = pinned<float>(2);
  must(copy(results, one, 1, stream));
  must(cudaEventRecord(event, stream));
  must(copy(results + 1, one, 1, stream));
  CHECK(std::isnan(results[0]));
  must(cudaEventSynchronize(event));
  CHECK(results[0] == 1);
  CHECK(std::isnan(results[1]));
}

TEST_CASE("polling an event hears that it is not ready, and then ends") {
  cudaStream_t stream = start_emulator({.seed = GENERATE(1U, 2U, 3U, 4U)});
  cudaEvent_t event = make_event();
  CHECK(cudaEventQuery(event) == cudaSuccess);
  int* const result = pinned<int>(1);
  must(copy(result, upload<int>({7}, stream), 1, stream));
  must(cudaEventRecord(event, stream));
  int refusals = 0;
  while (refusals < 10 && cudaEventQuery(event) == cudaErrorNotReady) {
    CHECK(*result != 7);
    ++refusals;
  }
  CHECK((refusals >= 1 && refusals <= 3));
  CHECK(*result == 7);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a wait is for the event's record at that time, on any device") {
  cudaStream_t first = start_emulator();
  cudaEvent_t event = make_event();
  int* const value = upload<int>({1}, first);
  must(cudaEventRecord(event, first));
  must(cudaSetDevice(1));
  cudaStream_t second = make_stream();
  must(cudaStreamWaitEvent(second, event, 0));
  must(cudaMemsetAsync(value, 0, sizeof(int), first));
  must(cudaEventRecord(event, first));
  int* const peer = on_device<int>(1);
  must(copy(peer, value, 1, second));
  CHECK(download(peer, 1, second)[0] == 1);
  CHECK(cudaEventRecord(event, second) == cudaErrorInvalidResourceHandle);
}

TEST_CASE("freeing memory and destroying a stream finish the queued work") {
  cudaStream_t stream = start_emulator();
  int* const value = upload<int>({7}, stream);
  int* const result = pinned<int>(1);
  must(copy(result, value, 1, stream));
  must(GENERATE(false, true) ? cudaFree(value) : cudaStreamDestroy(stream));
  CHECK(*result == 7);
}

TEST_CASE("destroyed handles are refused") {
  cudaStream_t stream = start_emulator();
  cudaEvent_t event = make_event();
  must(cudaStreamDestroy(stream));
  must(cudaEventDestroy(event));
  CHECK(cudaStreamSynchronize(stream) == cudaErrorInvalidResourceHandle);
  CHECK(cudaEventQuery(event) == cudaErrorInvalidResourceHandle);
}

TEST_CASE("copies keep to their allocations, their direction and their device") {
  cudaStream_t stream = start_emulator();
  char* const here = on_device<char>(100);
  char* const host = pinned<char>(100);
  must(cudaSetDevice(1));
  char* const there = on_device<char>(100);
  const auto refusal = [](cudaError_t status) {
    return status == cudaErrorInvalidValue ? emulator::last_complaint() : "";
  };
  CHECK(cudaMemcpyAsync(here, host, 100, cudaMemcpyHostToDevice, stream) == cudaSuccess);
  CHECK_THAT(refusal(cudaMemcpyAsync(here, host, 100, cudaMemcpyDeviceToHost, stream)),
             mentions("direction"));
  CHECK_THAT(refusal(copy(here + 1, host, 100, stream)), mentions("overruns"));
  CHECK_THAT(refusal(copy(there, host, 100, stream)), mentions("another device"));
  CHECK_THAT(refusal(copy(here, host + 1, 100, stream)), mentions("overruns"));
  CHECK_THAT(refusal(copy(here, here + 9, 10, stream)), mentions("overlap"));
  CHECK_THAT(refusal(cudaMemsetAsync(here, 0, 101, stream)), mentions("overruns"));
  CHECK_THAT(refusal(cudaMemsetAsync(there, 0, 1, stream)), mentions("device"));
  CHECK_THAT(refusal(cudaFree(here + 1)), mentions("freed"));
  CHECK(cudaFree(host) == cudaErrorInvalidValue);
  CHECK(cudaFreeHost(here) == cudaErrorInvalidValue);
}

TEST_CASE("a 2D copy moves its rows alone, and keeps to its allocations and the largest pitch") {
  cudaStream_t stream = start_emulator();
  char* const letters = upload<char>({'a', 'b', 'c', 'd', 'e', 'f'}, stream);
  const auto copy_column = [&](std::size_t to_pitch, std::size_t rows) {
    return cudaMemcpy2DAsync(letters + 1, to_pitch, letters, 2, 1, rows, cudaMemcpyDefault, stream);
  };
  must(copy_column(4, 2));
  CHECK(download(letters, 6, stream) == std::vector{'a', 'a', 'c', 'd', 'e', 'c'});
  CHECK(copy_column(5, 2) == cudaErrorInvalidValue);
  CHECK(copy_column(0, 2) == cudaErrorInvalidPitchValue);
  CHECK(copy_column(std::size_t{1} << 31, 1) == cudaErrorInvalidPitchValue);
}

TEST_CASE("each device has its own memory, and running out is an error that passes") {
  start_emulator({.memory = 1000});
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    must(cudaMemGetInfo(&free, &total));
    return free;
  };
  char* const most = on_device<char>(900);
  void* more = nullptr;
  CHECK(cudaMalloc(&more, 101) == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(free_bytes() == 100);
  must(cudaSetDevice(3));
  CHECK(free_bytes() == 1000);
  must(cudaSetDevice(0));
  must(cudaFree(most));
  CHECK(free_bytes() == 1000);
}

TEST_CASE("memory that a stream frees lasts until the stream gets there") {
  cudaStream_t stream = start_emulator({.memory = 1000});
  void* first = nullptr;
  void* second = nullptr;
  must(cudaMallocAsync(&first, 600, stream));
  must(cudaMemsetAsync(first, 0, 600, stream));
  must(cudaFreeAsync(first, stream));
  CHECK(cudaMallocAsync(&second, 600, stream) == cudaErrorMemoryAllocation);
  must(cudaStreamSynchronize(stream));
  must(cudaMallocAsync(&second, 600, stream));
}
