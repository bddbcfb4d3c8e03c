#include "tests/emulator/device/traffic_meter.hpp"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "tests/emulator/device/kernel_thread.hpp"

namespace troupe::emulator {

traffic_meter* active_meter = nullptr;

namespace {

constexpr std::size_t piece_bytes = 16;
constexpr std::size_t sector_bytes = 32;
/// 32 banks of 4 bytes hold so many pieces side by side, and so many lanes are served together.
constexpr std::size_t wavefront_pieces = 8;

/// The numbers of the aligned units of memory in which the pieces lie, each once.
std::vector<std::uintptr_t> units_of(std::span<const void* const> pieces, std::size_t unit_bytes) {
  std::vector<std::uintptr_t> units;
  units.reserve(pieces.size());
  for (const void* piece : pieces) {
    const std::uintptr_t unit = reinterpret_cast<std::uintptr_t>(piece) / unit_bytes;
    if (piece != nullptr && std::ranges::find(units, unit) == units.end()) {
      units.push_back(unit);
    }
  }
  return units;
}

/// Different pieces in the same banks take turns. Lanes that name the same piece share it.
void add_wavefronts(std::uint64_t& taken, std::uint64_t& least, const lane_pieces& pieces) {
  for (std::size_t first = 0; first < pieces.size(); first += wavefront_pieces) {
    std::array<int, wavefront_pieces> turns{};
    for (const auto unit :
         units_of(std::span(pieces).subspan(first, wavefront_pieces), piece_bytes)) {
      ++turns[unit % wavefront_pieces];
    }
    const int most = std::ranges::max(turns);
    taken += most;
    least += std::min(most, 1);
  }
}

}  // namespace

traffic_meter::traffic_meter(memory_traffic& totals) : totals_(totals) {
  active_meter = this;
}

traffic_meter::~traffic_meter() {
  active_meter = nullptr;
}

void traffic_meter::count_matrices(const lane_pieces& rows) {
  add_wavefronts(totals_.matrix_wavefronts, totals_.least_matrix_wavefronts, rows);
}

void traffic_meter::note_copy(const void* shared, const void* global, std::source_location where) {
  copy_site& site = site_at(where);
  const int lane = running_thread().lane;
  const std::size_t visit = site.visits[lane]++;
  warp_copy& copy = visit < site.copies.size() ? site.copies[visit] : site.copies.emplace_back();
  copy.shared[lane] = shared;
  copy.global[lane] = global;
}

void traffic_meter::count_copies() {
  for (const copy_site& site : sites_) {
    for (const warp_copy& copy : site.copies) {
      add_wavefronts(totals_.copy_wavefronts, totals_.least_copy_wavefronts, copy.shared);
      totals_.copy_sectors += units_of(copy.global, sector_bytes).size();
      totals_.copied_bytes += units_of(copy.global, piece_bytes).size() * piece_bytes;
    }
  }
  sites_.clear();
}

traffic_meter::copy_site& traffic_meter::site_at(std::source_location where) {
  for (copy_site& site : sites_) {
    if (site.where.line() == where.line() && site.where.column() == where.column() &&
        std::string_view(site.where.file_name()) == where.file_name()) {
      return site;
    }
  }
  return sites_.emplace_back(copy_site{.where = where});
}

}  // namespace troupe::emulator
