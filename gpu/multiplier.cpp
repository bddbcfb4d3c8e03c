#include "gpu/multiplier.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "gpu/check.hpp"

namespace troupe::gpu {
namespace {

/// Up to here a product only waits for its weights, and our kernel also finishes it in one launch.
constexpr int few_rows = 16;
/// Larger products are cut, which bounds the bare sums and the trials.
constexpr int slice_rows = 2048;

bool needs_finish(const product_job& job) {
  return job.out.type != number_type::f32 || job.finish.bias != nullptr || job.finish.gated ||
         job.finish.function != activation::none;
}

}  // namespace

void multiplier::multiply(const product_job& job) {
  if (!job.is_regular()) {
    enqueue_plain(stream_, job);
    return;
  }
  for (int first = 0; first < job.in.rows; first += slice_rows) {
    const int rows = std::min(slice_rows, job.in.rows - first);
    multiply_slice(
        {job.out.slice(first, rows), job.in.slice(first, rows), job.weights, job.finish});
  }
}

std::string multiplier::summary() const {
  const auto passed =
      std::ranges::count_if(verdicts_, [](const auto& entry) { return entry.second.has_value(); });
  if (verdicts_.empty()) {
    return {};
  }
  return fmt::format(
      "cuBLASLt for {} of {} large products{}", passed, verdicts_.size(),
      without_proposal_ > 0 ? fmt::format(", with no algorithm for {}", without_proposal_) : "");
}

multiplier::product_class multiplier::class_of(tensor_view weights, int rows) {
  return {weights.type, weights.rows, weights.columns, std::bit_ceil<unsigned>(rows)};
}

void multiplier::multiply_slice(const product_job& job) {
  // cuBLASLt's fast kernels need aligned rows of sums, too.
  const bool suits_blas =
      job.in.rows > few_rows && job.weights.rows % 8 == 0 && !job.weights.is_packed();
  if (suits_blas && holds_trials_) {
    prepare(job);
  }
  if (!suits_blas || !multiply_with_blas(job)) {
    enqueue_tiled(stream_, job);
  }
}

bool multiplier::multiply_with_blas(const product_job& job) {
  const auto found = verdicts_.find(class_of(job.weights, job.in.rows));
  if (found == verdicts_.end()) {
    return false;
  }
  const std::optional<blas_product>& product = found->second;
  if (!product) {
    return false;
  }
  if (!needs_finish(job)) {
    return product->enqueue(stream_, job.out, job.in, job.weights);
  }
  const tensor_view sums{bare_sums_.view.data, job.in.rows, job.weights.rows};
  if (sums.size() > bare_sums_.view.size() ||
      !product->enqueue(stream_, sums, job.in, job.weights)) {
    return false;
  }
  enqueue(stream_, finish_job{job.out, sums, job.finish});
  return true;
}

/// Readies the job's shape for all batches up to its own.
void multiplier::prepare(const product_job& job) {
  if (!blas_) {
    blas_.emplace();
  }
  for (int least = few_rows + 1; least <= job.in.rows; least = 2 * least - 1) {
    const auto [entry, is_new] = verdicts_.try_emplace(class_of(job.weights, least));
    if (is_new) {
      entry->second = hold_trial(job.weights, least, std::min(2 * (least - 1), job.in.rows));
    }
  }
  const std::size_t sums = static_cast<std::size_t>(job.in.rows) * job.weights.rows;
  if (needs_finish(job) && sums > bare_sums_.view.size()) {
    check(cudaStreamSynchronize(stream_), "warm up");
    bare_sums_ = {};
    bare_sums_ = {job.in.rows, job.weights.rows, number_type::f32, "a step"};
  }
}

std::optional<blas_product> multiplier::hold_trial(tensor_view weights, int least_rows,
                                                   int most_rows) {
  auto proposals = blas_product::proposals(*blas_, weights, most_rows);
  without_proposal_ += proposals.empty() ? 1 : 0;
  for (blas_product& product : proposals) {
    if (agrees(product, weights, least_rows) &&
        (most_rows == least_rows || agrees(product, weights, most_rows))) {
      return std::move(product);
    }
  }
  return std::nullopt;
}

bool multiplier::agrees(const blas_product& product, tensor_view weights, int rows) {
  const char* const purpose = "the warm-up";
  const device_tensor in(rows, weights.columns, weights.type, purpose);
  const device_tensor ours(rows, weights.rows, number_type::f32, purpose);
  const device_tensor theirs(rows, weights.rows, number_type::f32, purpose);
  const auto flag = make_device_array<int>(1, purpose);
  check(cudaMemsetAsync(flag.get(), 0, sizeof(int), stream_), "warm up");
  enqueue(stream_, noise_job{in.view});
  const bool is_taken = product.enqueue(stream_, theirs.view, in.view, weights);
  if (is_taken) {
    enqueue_tiled(stream_, product_job{ours.view, in.view, {weights}});
    enqueue(stream_, compare_job{ours.view, theirs.view, flag.get()});
  }
  int differs = 0;
  download(stream_, &differs, flag.get(), sizeof differs);
  return is_taken && differs == 0;
}

}  // namespace troupe::gpu
