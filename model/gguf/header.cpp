#include "model/gguf/header.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/parse_number.hpp"
#include "model/config.hpp"
#include "model/hub/names.hpp"
#include "model/safetensors.hpp"

namespace troupe {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "GGUF";
constexpr std::uint32_t max_axes = 4;
constexpr int usual_alignment = 32;

/// In the order of the format's numbers.
enum class value_type : std::uint32_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  flag,
  text,
  list,
  u64,
  i64,
  f64
};

/// Reads a file from its start, a large piece at a time.
class header_cursor {
public:
  header_cursor(const input_file& file, const fs::path& path) : file_(file), path_(path) {}

  std::uint64_t position() const { return position_; }

  /// Lasts until the next call.
  std::string_view bytes(std::uint64_t count) {
    if (count > unread_.size()) {
      refill(count);
    }
    const std::string_view taken = unread_.substr(0, count);
    unread_.remove_prefix(count);
    position_ += count;
    return taken;
  }

  template <class Number>
  Number number() {
    Number value{};
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string text() { return std::string(bytes(number<std::uint64_t>())); }

  error fault(std::string_view complaint) const {
    return error(fmt::format("{} {}", path_.string(), complaint));
  }

  error damage(std::string_view what) const {
    return fault(fmt::format("is not a valid GGUF file: {}", what));
  }

  error truncation(std::string_view where) const {
    return fault(fmt::format("is truncated: it ends after {} bytes, {}; download it again",
                             file_.size_bytes(), where));
  }

private:
  void refill(std::uint64_t count) {
    constexpr std::uint64_t piece_bytes = 256 << 10;
    if (count > max_gguf_header_bytes || position_ + count > max_gguf_header_bytes) {
      throw damage(
          fmt::format("its header passes the limit of {} MiB", max_gguf_header_bytes >> 20));
    }
    const std::uint64_t left = file_.size_bytes() - position_;
    if (count > left) {
      throw truncation("within its header");
    }
    buffer_.resize(
        std::min({std::max(count, piece_bytes), left, max_gguf_header_bytes - position_}));
    file_.read(position_, std::as_writable_bytes(std::span(buffer_)));
    unread_ = buffer_;
  }

  const input_file& file_;
  const fs::path& path_;
  std::string buffer_;
  std::string_view unread_;
  std::uint64_t position_ = 0;
};

/// An f32 setting was a short decimal in config.json, and this finds it again.
json as_setting(double number, value_type type) {
  if (!std::isfinite(number)) {
    return "not finite";  // As text, it is refused wherever a number is needed.
  }
  if (type == value_type::flag) {
    return number != 0;
  }
  return type == value_type::f32
             ? parse_number<double>(fmt::format("{}", static_cast<float>(number))).value_or(number)
             : number;
}

class header_parser {
public:
  explicit header_parser(const fs::path& path)
      : path_(path), file_(std::make_shared<const input_file>(path)), in_(*file_, path) {}

  gguf_header parse() && {
    read_version();
    const std::uint64_t tensors = read_count("tensors", max_gguf_tensors);
    const std::uint64_t keys = read_count("keys", max_gguf_keys);
    for (std::uint64_t key = 0; key < keys; ++key) {
      read_entry();
    }
    header_.values = std::make_shared<const json>(std::move(values_));
    for (std::uint64_t tensor = 0; tensor < tensors; ++tensor) {
      read_tensor();
    }
    place_tensors();
    return std::move(header_);
  }

private:
  void read_version() {
    if (in_.bytes(magic.size()) != magic) {
      refuse_lfs_pointer(path_);
      throw in_.damage("it does not begin with GGUF");
    }
    const auto version = in_.number<std::uint32_t>();
    if (version != 0 && (version & 0xffffff) == 0) {
      throw in_.fault("is big-endian, which is not supported; choose the little-endian file");
    }
    if (version != 2 && version != 3) {
      throw in_.fault(
          fmt::format("is of GGUF version {}, but only 2 and 3 are supported", version));
    }
  }

  std::uint64_t read_count(std::string_view things, std::uint64_t limit) {
    const auto count = in_.number<std::uint64_t>();
    if (count > limit) {
      throw in_.damage(fmt::format("it has {} {}, over the limit of {}", count, things, limit));
    }
    return count;
  }

  void read_entry() {
    const std::string key = in_.text();
    if (values_.contains(key)) {
      throw in_.damage(fmt::format("it has the key {} twice", in_quotes(key)));
    }
    const auto type = in_.number<value_type>();
    if (type == value_type::list) {
      read_list(key);
      values_[key] = json::array();
    } else {
      values_[key] =
          type == value_type::text ? json(in_.text()) : as_setting(read_number(type, key), type);
    }
  }

  /// Memory grows with what has been read, never by a count that the file only claims.
  void read_list(const std::string& key) {
    const auto type = in_.number<value_type>();
    const auto count = in_.number<std::uint64_t>();
    if (count > max_gguf_list_elements - list_elements_) {
      throw in_.damage(fmt::format("with {}, its lists pass the limit of {} elements",
                                   in_quotes(key), max_gguf_list_elements));
    }
    list_elements_ += count;
    if (type == value_type::text) {
      std::generate_n(std::back_inserter(header_.text_lists[key]), count,
                      [&] { return in_.text(); });
    } else {
      std::generate_n(std::back_inserter(header_.number_lists[key]), count,
                      [&] { return read_number(type, key); });
    }
  }

  double read_number(value_type type, const std::string& key) {
    switch (type) {
      case value_type::u8:
      case value_type::flag:
        return in_.number<std::uint8_t>();
      case value_type::i8:
        return in_.number<std::int8_t>();
      case value_type::u16:
        return in_.number<std::uint16_t>();
      case value_type::i16:
        return in_.number<std::int16_t>();
      case value_type::u32:
        return in_.number<std::uint32_t>();
      case value_type::i32:
        return in_.number<std::int32_t>();
      case value_type::u64:
        return static_cast<double>(in_.number<std::uint64_t>());
      case value_type::i64:
        return static_cast<double>(in_.number<std::int64_t>());
      case value_type::f32:
        return in_.number<float>();
      case value_type::f64:
        return in_.number<double>();
      default:
        throw in_.damage(fmt::format("the key {} holds nested lists, or values of an unknown type",
                                     in_quotes(key)));
    }
  }

  void read_tensor() {
    const std::string name = in_.text();
    gguf_tensor tensor{.shape = read_shape(name), .file = file_};
    const auto type = in_.number<std::uint32_t>();
    tensor.type = find_gguf_type(type);
    if (tensor.type == nullptr) {
      throw in_.fault(fmt::format("has the tensor {} of type {}; choose a file with only {}",
                                  in_quotes(name), name_of_other_gguf_type(type),
                                  gguf_type_names()));
    }
    if (tensor.shape.back() % tensor.type->block_weights != 0) {
      throw in_.damage(fmt::format("the rows of tensor {} are not whole blocks of {}",
                                   in_quotes(name), tensor.type->name));
    }
    tensor.offset_bytes = in_.number<std::uint64_t>();
    if (!header_.tensors.emplace(name, std::move(tensor)).second) {
      throw in_.damage(fmt::format("it has the tensor {} twice", in_quotes(name)));
    }
  }

  std::vector<std::int64_t> read_shape(const std::string& name) {
    const auto misshapen = [&] {
      return in_.damage(fmt::format("tensor {} must have 1 to {} axes, each of 1 to {}",
                                    in_quotes(name), max_axes, config::max_size));
    };
    const auto axes = in_.number<std::uint32_t>();
    if (axes < 1 || axes > max_axes) {
      throw misshapen();
    }
    std::vector<std::int64_t> shape(axes);
    for (std::int64_t& size : std::views::reverse(shape)) {
      size = in_.number<std::int64_t>();
      if (size < 1 || size > config::max_size) {
        throw misshapen();
      }
    }
    return shape;
  }

  /// The file's offsets count from the first aligned byte after the header.
  void place_tensors() {
    const config settings(header_.values, path_.string() + ": ");
    const std::uint64_t alignment = settings.size("general.alignment", usual_alignment);
    if (!std::has_single_bit(alignment)) {
      throw settings.fault("general.alignment", "must be a power of two");
    }
    const std::uint64_t start = round_up(in_.position(), alignment);
    const std::uint64_t data_bytes = file_->size_bytes() - std::min(start, file_->size_bytes());
    for (auto& [name, tensor] : header_.tensors) {
      if (tensor.offset_bytes % alignment != 0) {
        throw in_.damage(
            fmt::format("tensor {} is not aligned to {} bytes", in_quotes(name), alignment));
      }
      // Dividing the room, since the product of the axes could overflow.
      std::uint64_t room = data_bytes - std::min(tensor.offset_bytes, data_bytes);
      for (std::size_t axis = 0; axis + 1 < tensor.shape.size(); ++axis) {
        room /= tensor.shape[axis];
      }
      if (room < tensor.row_bytes()) {
        throw in_.truncation("before the end of tensor " + in_quotes(name));
      }
      tensor.offset_bytes += start;
    }
  }

  const fs::path& path_;
  std::shared_ptr<const input_file> file_;
  header_cursor in_;
  json values_ = json::object();
  std::uint64_t list_elements_ = 0;
  gguf_header header_;
};

}  // namespace

gguf_header read_gguf_header(const fs::path& path) {
  return header_parser(path).parse();
}

bool has_gguf_magic(const fs::path& path) {
  if (!is_file(path)) {
    return false;
  }
  const input_file file(path);
  std::string start(std::min<std::uint64_t>(magic.size(), file.size_bytes()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return start == magic;
}

}  // namespace troupe
