#include <turbojpeg.h>

#include <memory>
#include <new>
#include <vector>

#include "image/codecs.hpp"

namespace troupe {
namespace {

class jpeg_reader {
public:
  explicit jpeg_reader(std::string_view file)
      : file_(file), handle_(tjInitDecompress(), tjDestroy) {
    if (handle_ == nullptr) {
      throw std::bad_alloc();
    }
    int subsampling = 0;
    check(tjDecompressHeader3(handle_.get(), unsigned_bytes(file), file.size(), &size_.width,
                              &size_.height, &subsampling, &color_space_));
  }

  picture_size size() const { return size_; }
  bool has_inks() const { return color_space_ == TJCS_CMYK || color_space_ == TJCS_YCCK; }

  void read(std::uint8_t* into, TJPF format) {
    // Each scan of a progressive file costs a pass over all pixels, and takes only a few bytes.
    check(tjDecompress2(handle_.get(), unsigned_bytes(file_), file_.size(), into, size_.width, 0,
                        size_.height, format, TJFLAG_LIMITSCANS));
  }

private:
  /// Cameras write files with stray bytes, of which the library warns; but it also only warns of
  /// missing pixels, and makes them gray.
  void check(int status) const {
    if (status == 0) {
      return;
    }
    const std::string_view complaint = tjGetErrorStr2(handle_.get());
    const bool is_cut_off = complaint.find("remature end") != std::string_view::npos;
    if (is_cut_off || tjGetErrorCode(handle_.get()) != TJERR_WARNING) {
      throw damaged_image("JPEG", is_cut_off ? "it is cut off" : complaint);
    }
  }

  std::string_view file_;
  std::unique_ptr<void, int (*)(tjhandle)> handle_;
  picture_size size_;
  int color_space_ = 0;
};

/// Up to the pixels, a file is segments: a marker of two bytes, and a length that counts itself.
std::string_view find_exif(std::string_view file) {
  constexpr std::uint32_t exif_marker = 0xffe1;
  constexpr std::uint32_t pixels_marker = 0xffda;
  const auto number = [&](std::size_t at) { return number_at(file, at, 2, true); };
  for (std::size_t at = 2; at + 4 <= file.size() && number(at) != pixels_marker;
       at += 2 + number(at + 2)) {
    const std::string_view contents = file.substr(at + 2, number(at + 2));
    if (number(at) == exif_marker && contents.size() > 6 && contents.substr(2, 4) == "Exif") {
      return contents.substr(2);
    }
  }
  return {};
}

image_header read_header(std::string_view file) {
  return {jpeg_reader(file).size(), find_exif(file)};
}

picture decode(std::string_view file, picture_size size) {
  jpeg_reader reader(file);
  picture result(size);
  if (!reader.has_inks()) {
    reader.read(result.bytes.data(), TJPF_RGB);
    return result;
  }
  // As Adobe's programs store them, 255 is no ink.
  std::vector<std::uint8_t> inks(4 * size.pixels());
  reader.read(inks.data(), TJPF_CMYK);
  for (std::size_t index = 0; index < result.bytes.size(); ++index) {
    const std::uint8_t* pixel = &inks[index / color_channels * 4];
    const int light = pixel[index % color_channels] * pixel[3];
    result.bytes[index] = static_cast<std::uint8_t>((light + 127) / 255);
  }
  return result;
}

}  // namespace

const image_codec jpeg_codec{[](std::string_view file) { return file.starts_with("\xff\xd8\xff"); },
                             read_header, decode};

}  // namespace troupe
