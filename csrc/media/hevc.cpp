#include "media/hevc.h"

#include "media/limits.h"

namespace clipfeed::media {
namespace {

void skip_profiles(BitReader& in, int sub_layers) {
  in.bits(96);
  int bits = 0;
  for (int layer = 0; layer < sub_layers; ++layer) {
    if (in.flag()) bits += 88;
    if (in.flag()) bits += 8;
  }
  in.bits(bits + (sub_layers > 0 ? 2 * (8 - sub_layers) : 0));
}

void skip_scaling_lists(BitReader& in) {
  for (int size = 0; size < 4; ++size) {
    for (int matrix = 0; matrix < (size == 3 ? 2 : 6); ++matrix) {
      in.skip_golombs(!in.flag() ? 1 : size == 0 ? 16 : size == 1 ? 64 : 65);
    }
  }
}

void skip_reference_sets(BitReader& in, int order_bits) {
  std::vector<int64_t> previous;  // its pictures' distances, in the order that the next set lists them
  for (uint32_t set = 0, sets = bounded_golomb(in, 64); set < sets; ++set) {
    std::vector<int64_t> distances;
    if (set > 0 && in.flag()) {
      const int sign = in.flag() ? -1 : 1;
      const int64_t shift = sign * (int64_t{in.unsigned_golomb()} + 1);
      previous.push_back(0);
      for (const int64_t distance : previous) {
        if ((in.flag() || in.flag()) && distance + shift != 0) distances.push_back(distance + shift);
      }
      std::sort(distances.begin(), distances.end());
      std::reverse(distances.begin(), std::lower_bound(distances.begin(), distances.end(), 0));
    } else {
      const uint32_t before = bounded_golomb(in, 16), after = bounded_golomb(in, 16);
      for (uint32_t i = 0; i < before + after; ++i) {
        const int64_t step = int64_t{in.unsigned_golomb()} + 1;
        distances.push_back((i == 0 || i == before ? 0 : distances.back()) + (i < before ? -step : step));
        in.flag();
      }
    }
    previous = std::move(distances);
  }
  if (in.flag()) in.bits(static_cast<int>(bounded_golomb(in, 32)) * (order_bits + 1));  // long-term pictures
}

}  // namespace

HevcSequence parse_hevc_sequence(ByteView unit, Colour colour) {
  BitReader in(unit.subspan(2));
  HevcSequence sequence;
  sequence.colour = colour;
  in.bits(4);
  sequence.top_temporal_layer = static_cast<int>(in.bits(3));
  in.flag();
  skip_profiles(in, sequence.top_temporal_layer);
  in.skip_golombs(1);
  sequence.chroma_format = bounded_golomb(in, 3);
  if (sequence.chroma_format == 3) in.flag();
  const int64_t width = in.unsigned_golomb(), height = in.unsigned_golomb();
  check_frame_size(width, height);
  read_crop(in, width, height, sequence);
  sequence.bit_depth = 8 + bounded_golomb(in, 8);
  in.skip_golombs(1);
  const int order_bits = 4 + static_cast<int>(bounded_golomb(in, 12));
  for (int layers = in.flag() ? sequence.top_temporal_layer + 1 : 1; layers > 0; --layers) {
    in.skip_golombs(1);
    sequence.may_reorder = in.unsigned_golomb() > 0;
    in.skip_golombs(1);
  }
  in.skip_golombs(6);  // block sizes
  if (in.flag() && in.flag()) skip_scaling_lists(in);
  in.bits(2);
  if (in.flag()) {  // raw samples
    in.bits(8);
    in.skip_golombs(2);
    in.flag();
  }
  skip_reference_sets(in, order_bits);
  in.bits(2);
  if (in.flag()) read_display(in, sequence);
  return sequence;
}

}  // namespace clipfeed::media
