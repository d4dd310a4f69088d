#include "media/h264.h"

#include "media/limits.h"

namespace clipfeed::media {
namespace {

void skip_scaling_lists(BitReader& in, int count) {
  for (int list = 0; list < count; ++list) {
    if (!in.flag()) continue;
    int64_t scale = 8;
    for (int i = 0; i < (list < 6 ? 16 : 64) && scale != 0; ++i) scale = (scale + in.signed_golomb()) & 255;
  }
}

void read_picture_order(BitReader& in, H264Sequence& sequence) {
  const uint32_t order_type = bounded_golomb(in, 2);
  if (order_type == 0) {
    sequence.order_bits = 4 + static_cast<int>(bounded_golomb(in, 12));
  } else if (order_type == 1) {
    sequence.order_deltas = !in.flag();
    in.skip_golombs(2);
    in.skip_golombs(bounded_golomb(in, 255));
  } else {
    sequence.may_reorder = false;
  }
}

void read_size(BitReader& in, H264Sequence& sequence) {
  const int64_t width = 16 * (int64_t{in.unsigned_golomb()} + 1);
  int64_t height = 16 * (int64_t{in.unsigned_golomb()} + 1);
  sequence.interlaced = !in.flag();
  if (sequence.interlaced) {
    sequence.adaptive_fields = in.flag();
    height *= 2;
  }
  check_frame_size(width, height);
  sequence.macroblocks = static_cast<int>(width * height / 256);
  in.flag();  // direct_8x8_inference_flag
  read_crop(in, width, height, sequence);
}

bool skip_buffer_model(BitReader& in) {
  if (!in.flag()) return false;
  const uint32_t schedules = bounded_golomb(in, 31) + 1;
  in.bits(8);
  for (uint32_t i = 0; i < schedules; ++i) {
    in.skip_golombs(2);
    in.flag();
  }
  in.bits(20);
  return true;
}

void read_usability(BitReader& in, H264Sequence& sequence) {
  read_display(in, sequence);
  if (in.flag()) in.skip_golombs(2);  // chroma location
  if (in.flag()) in.bits(65);         // timing
  const bool nal_model = skip_buffer_model(in), vcl_model = skip_buffer_model(in);
  in.bits(nal_model || vcl_model ? 2 : 1);
  if (in.flag()) {  // bitstream restrictions
    in.flag();
    in.skip_golombs(4);
    if (in.unsigned_golomb() == 0) sequence.may_reorder = false;
  }
}

}  // namespace

H264Sequence parse_h264_sequence(ByteView unit, Colour colour) {
  BitReader in(unit.subspan(1));
  H264Sequence sequence;
  sequence.colour = colour;
  const uint32_t profile = in.bits(8);
  in.bits(16);
  sequence.id = bounded_golomb(in, 31);
  if (profile != 66 && profile != 77 && profile != 88) {
    sequence.chroma_format = bounded_golomb(in, 3);
    if (sequence.chroma_format == 3 && in.flag()) throw FormatError("separate colour planes are unsupported");
    sequence.bit_depth = 8 + bounded_golomb(in, 6);
    in.unsigned_golomb();  // the same for chroma
    in.flag();
    if (in.flag()) skip_scaling_lists(in, sequence.chroma_format == 3 ? 12 : 8);
  }
  sequence.frame_number_bits = 4 + static_cast<int>(bounded_golomb(in, 12));
  read_picture_order(in, sequence);
  in.unsigned_golomb();  // max_num_ref_frames
  in.flag();
  read_size(in, sequence);
  try {
    if (in.flag()) read_usability(in, sequence);
  } catch (const FormatError&) {
    // Some encoders cut this optional part short. FFmpeg keeps what it could read, and so do we.
  }
  return sequence;
}

std::vector<Bytes> blank_h264_picture(const H264Sequence& sequence, uint32_t number) {
  constexpr uint32_t parameters_id = 255;  // the last, which encoders leave free
  BitWriter parameters(0x68);
  parameters.unsigned_golomb(parameters_id);
  parameters.unsigned_golomb(sequence.id);
  parameters.bits(0b00'111'000'111'100, 14);  // CAVLC, every default, slices may turn deblocking off

  BitWriter slice(0x65);
  slice.unsigned_golomb(0);  // first macroblock
  slice.unsigned_golomb(7);  // intra
  slice.unsigned_golomb(parameters_id);
  slice.bits(0, sequence.frame_number_bits + (sequence.interlaced ? 1 : 0));
  slice.unsigned_golomb(number);
  slice.bits(0, sequence.order_bits);
  if (sequence.order_deltas) slice.unsigned_golomb(0);
  slice.bits(0b00'1'010, 6);  // a short-term reference, no quantiser change, no deblocking
  for (int i = 0; i < sequence.macroblocks; ++i) {
    if (sequence.adaptive_fields && i % 2 == 0) slice.bits(0, 1);
    slice.unsigned_golomb(3);  // predicted as the mean of its neighbours
    // A one each for: chroma predicted alike (if it is subsampled), no quantiser change, no coefficients.
    const int ones = sequence.chroma_format == 0 ? 2 : sequence.chroma_format == 3 ? 4 : 3;
    slice.bits((1u << ones) - 1, ones);
  }
  return {parameters.finish(), slice.finish()};
}

}  // namespace clipfeed::media
