// The part of libnvcuvid that FFmpeg's decoders use, with the formats of an H100. The test supplies the pixels.
#include <vector>

#include "driver.h"

namespace {

enum Codec { h264 = 4, av1 = 11 };

struct Capabilities {
  int codec, chroma;
  unsigned extra_bits, reserved[3];
  uint8_t supported, engines;
  uint16_t outputs;
  unsigned most_width, most_height, most_macroblocks;
  uint16_t least_width, least_height;
};

struct Format {
  unsigned long width, height, surfaces;
  int codec, chroma;
  unsigned long flags, extra_bits;
};

struct Picture {
  int macroblocks_across, macroblocks_down, surface, fields[3];
  unsigned size;
  const uint8_t* coded;
};

struct Decoder {
  unsigned pitch, height;
  std::vector<std::vector<uint8_t>> surfaces;
};

bool has_context() {
  void* context;
  return cuCtxGetCurrent(&context), context;
}

}  // namespace

extern "C" {

int cuvidGetDecoderCaps(Capabilities* caps) {
  const bool deep_or_full = caps->extra_bits || caps->chroma != 1;
  caps->supported = caps->codec == av1 ? driver.has_av1 : !(caps->codec == h264 && deep_or_full);
  caps->outputs = 0xF;
  caps->least_width = 48, caps->least_height = 16;
  caps->most_width = caps->most_height = 4096, caps->most_macroblocks = 65536;
  return has_context() ? success : invalid_context;
}

int cuvidCreateDecoder(Decoder** decoder, const Format* format) {
  if (driver.lacks_memory) return out_of_memory;
  const unsigned row = static_cast<unsigned>(format->width) * (format->extra_bits ? 2 : 1);
  const unsigned pitch = (row + 511) / 512 * 512, height = static_cast<unsigned>(format->height + 1) / 2 * 2;
  *decoder = new Decoder{pitch, height, {format->surfaces, std::vector<uint8_t>(size_t{3} * pitch * height)}};
  ++driver.decoders, ++driver.live_decoders;
  return success;
}

int cuvidDestroyDecoder(Decoder* decoder) {
  delete decoder;
  return --driver.live_decoders, success;
}

int cuvidDecodePicture(Decoder* decoder, const Picture* picture) {
  if (static_cast<size_t>(picture->surface) >= decoder->surfaces.size()) return invalid_value;
  ++driver.pictures;
  uint8_t* surface = decoder->surfaces[picture->surface].data();
  return driver.paint(picture->coded, picture->size, surface, decoder->pitch, decoder->height);
}

int cuvidMapVideoFrame64(Decoder* decoder, int surface, uint8_t** memory, unsigned* pitch, void*) {
  return *memory = decoder->surfaces.at(surface).data(), *pitch = decoder->pitch, success;
}

int cuvidUnmapVideoFrame64(Decoder*, uint8_t*) { return success; }
}
