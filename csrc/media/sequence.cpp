#include "media/sequence.h"

#include <array>

namespace clipfeed::media {
namespace {

double read_pixel_aspect(BitReader& in) {
  constexpr std::array named{0.,       1.,        12. / 11, 10. / 11, 16. / 11, 40. / 33,
                             24. / 11, 20. / 11,  32. / 11, 80. / 33, 18. / 11, 15. / 11,
                             64. / 33, 160. / 99, 4. / 3,   3. / 2,   2.};
  const uint32_t code = in.bits(8);
  if (code != 255) return code < named.size() ? named[code] : 0;
  const double width = in.bits(16), height = in.bits(16);
  return height > 0 ? width / height : 0;
}

}  // namespace

uint32_t bounded_golomb(BitReader& in, uint32_t most) {
  const uint32_t value = in.unsigned_golomb();
  if (value > most) throw FormatError("its sequence header is damaged");
  return value;
}

void read_crop(BitReader& in, int64_t width, int64_t height, Sequence& sequence) {
  if (in.flag()) {
    const int column = sequence.chroma_format == 1 || sequence.chroma_format == 2 ? 2 : 1;
    const int row = (sequence.chroma_format == 1 ? 2 : 1) * (sequence.interlaced ? 2 : 1);
    const int64_t left = in.unsigned_golomb(), right = in.unsigned_golomb();
    sequence.cropped_left = left > 0;
    width -= column * (left + right);
    for (int side = 0; side < 2; ++side) height -= row * int64_t{in.unsigned_golomb()};
  }
  if (width <= 0 || height <= 0) throw FormatError("its sequence header leaves no picture");
  sequence.width = static_cast<int>(width);
  sequence.height = static_cast<int>(height);
}

void read_display(BitReader& in, Sequence& sequence) {
  if (in.flag()) sequence.pixel_aspect = read_pixel_aspect(in);
  if (in.flag()) in.flag();  // overscan
  if (!in.flag()) return;
  in.bits(3);
  sequence.colour.full_range = in.flag();
  if (!in.flag()) return;
  sequence.colour.primaries = static_cast<int>(in.bits(8));
  sequence.colour.transfer = static_cast<int>(in.bits(8));
  sequence.colour.matrix = static_cast<int>(in.bits(8));
}

}  // namespace clipfeed::media
