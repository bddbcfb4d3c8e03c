#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>
#include <new>
#include <vector>

#include "image/codecs.hpp"

namespace troupe {
namespace {

constexpr std::string_view signature = "\x89PNG\r\n\x1a\n";

/// libpng's simplified interface would apply gamma, which no model's training has seen.
class png_reader {
public:
  explicit png_reader(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {}
  png_reader(const png_reader&) = delete;
  png_reader& operator=(const png_reader&) = delete;
  ~png_reader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  /// libpng fails by jumping back here, so nothing in this function has a destructor.
  bool read_rgba(std::uint8_t* into, picture_size size) {
    if (info_ == nullptr) {
      throw std::bad_alloc();
    }
    if (setjmp(png_jmpbuf(png_)) != 0) {  // NOLINT(cert-err52-cpp,modernize-avoid-setjmp-longjmp)
      return false;
    }
    png_set_read_fn(png_, this, on_read);
    // Texts and profiles are of no use, and could inflate to any size.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xff, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    const std::size_t row_bytes = std::size_t{4} * size.width;
    if (png_get_rowbytes(png_, info_) != row_bytes) {
      png_error(png_, "its headers disagree");
    }
    for (int row = 0; row < passes * size.height; ++row) {
      png_read_row(png_, into + row % size.height * row_bytes, nullptr);
    }
    return true;
  }

  std::string_view complaint() const { return complaint_.data(); }

private:
  static void on_read(png_structp png, png_bytep into, std::size_t count) {
    auto& reader = *static_cast<png_reader*>(png_get_io_ptr(png));
    if (count > reader.unread_.size()) {
      png_error(png, "it is cut off");
    }
    std::memcpy(into, reader.unread_.data(), count);
    reader.unread_.remove_prefix(count);
  }

  static void on_error(png_structp png, png_const_charp message) {
    auto& kept = static_cast<png_reader*>(png_get_error_ptr(png))->complaint_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  static void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::array<char, 128> complaint_{};
  std::string_view unread_;
  png_structp png_;
  png_infop info_;
};

/// A chunk is its length, its name, its contents and a checksum. The first is the header.
image_header read_header(std::string_view file) {
  const auto number = [&](std::size_t at) { return number_at(file, at, 4, true); };
  if (file.size() < 24 || file.substr(12, 4) != "IHDR" || (number(16) | number(20)) >> 31 != 0) {
    throw damaged_image("PNG", "it has no sound header");
  }
  image_header header{{static_cast<int>(number(16)), static_cast<int>(number(20))}};
  for (std::size_t at = signature.size(); at + 8 <= file.size(); at += 12UL + number(at)) {
    const std::string_view name = file.substr(at + 4, 4);
    if (name == "acTL") {
      throw animated_image();
    }
    if (name == "eXIf") {
      header.exif = file.substr(at + 8, number(at));
    }
  }
  return header;
}

picture decode(std::string_view file, picture_size size) {
  std::vector<std::uint8_t> rgba(4 * size.pixels());
  png_reader reader(file);
  if (!reader.read_rgba(rgba.data(), size)) {
    throw damaged_image("PNG", reader.complaint());
  }
  return lay_on_white(rgba, size);
}

}  // namespace

const image_codec png_codec{[](std::string_view file) { return file.starts_with(signature); },
                            read_header, decode};

}  // namespace troupe
