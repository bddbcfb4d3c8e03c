#include "base/file.hpp"
#include "tests/emulator/tests/rig.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace troupe;
using namespace troupe::test;
using emulator::parse_settings;

TEST_CASE("every setting has a key") {
  const emulator::settings chosen = parse_settings(
      "seed=9,devices=2,driver=12040,capability=75,memory=5000000000,image=0,blas=split,"
      "polls=7,fail_at=4,fail_when=a=b,report=c,trace=d,nccl=0,nccl_error_when=e,hang_when=f,"
      "fail_device=1,drop_waits=after_nccl,traffic=1,");
  CHECK(chosen.seed == 9);
  CHECK(chosen.devices == 2);
  CHECK(chosen.driver == 12040);
  CHECK(chosen.capability == 75);
  CHECK(chosen.memory == 5'000'000'000);
  CHECK(!chosen.image);
  CHECK(chosen.blas == emulator::blas_order::split);
  CHECK(chosen.polls == 7);
  CHECK(chosen.fail_at == 4);
  CHECK(chosen.fail_when == "a=b");
  CHECK(chosen.report == "c");
  CHECK(chosen.trace == "d");
  CHECK(!chosen.nccl);
  CHECK(chosen.nccl_error_when == "e");
  CHECK(chosen.hang_when == "f");
  CHECK(chosen.fail_device == 1);
  CHECK(chosen.drop_waits == emulator::dropped_waits::after_nccl);
  CHECK(chosen.traffic);
}

TEST_CASE("an unknown key or a wrong value is an error that names it") {
  const std::string item = GENERATE("sede", "seed", "seed=-1", "devices=9", "image=2", "memory=1G",
                                    "blas=other", "report=", "drop_waits=all");
  CHECK_THAT(error_of([&] { parse_settings("fail_at=1," + item); }), mentions('"' + item + '"'));
}

TEST_CASE("a driver that is missing or old, and a missing device, each have their status") {
  const auto [text, status] =
      GENERATE(table<std::string, cudaError_t>({{"driver=0", cudaErrorInsufficientDriver},
                                                {"driver=11080", cudaErrorInsufficientDriver},
                                                {"devices=0", cudaErrorNoDevice},
                                                {"", cudaSuccess}}));
  emulator::reset(parse_settings(text));
  int count = 0;
  int version = -1;
  CHECK(cudaGetDeviceCount(&count) == status);
  CHECK(count == (status == cudaSuccess ? 4 : 0));
  CHECK(cudaSetDevice(0) == status);
  must(cudaDriverGetVersion(&version));
  CHECK(version == parse_settings(text).driver);
  CHECK(emulator::last_complaint().empty());
}

TEST_CASE("a device has the capability that was set") {
  start_emulator({.devices = 2, .capability = 120});
  cudaDeviceProp properties = {};
  must(cudaGetDeviceProperties(&properties, 1));
  CHECK(properties.major == 12);
  CHECK(properties.minor == 0);
  CHECK(properties.sharedMemPerBlockOptin == 99 << 10);
  CHECK(cudaGetDeviceProperties(&properties, 2) == cudaErrorInvalidDevice);
}

TEST_CASE("the report has the counters") {
  const scratch_folder folder;
  cudaStream_t stream = start_emulator({.report = folder.path() / "report.json"});
  const int* const values = on_device<int>(3);
  int* const results = pinned<int>(3);
  cudaGraphExec_t graph = capture(stream, [&] { must(copy(results, values, 3, stream)); });
  for (const int queued : {2, 3, 1}) {
    for (int i = 0; i < queued; ++i) {
      must(cudaGraphLaunch(graph, stream));
    }
    must(cudaStreamSynchronize(stream));
  }
  on_device<int>(1);
  emulator::reset();
  CHECK(read_text_file(folder.path() / "report.json") ==
        R"({"kernel_launches": 0, "graph_launches": 6, "graphs_instantiated": 1, )"
        R"("blas_products": 0, "allocations": 3, )"
        R"("bytes_to_host": 72, "most_queued_graph_launches": 3, "graph_kernels": 0, )"
        R"("matrix_wavefronts": 0, "least_matrix_wavefronts": 0, "copy_wavefronts": 0, )"
        R"("least_copy_wavefronts": 0, "copy_sectors": 0, "copied_bytes": 0})"
        "\n");
}
