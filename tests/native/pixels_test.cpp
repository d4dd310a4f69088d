// Resizes random pictures under every instruction set of this processor and compares each with the portable
// one. Buffers have exact sizes, so that a sanitizer sees any overrun.
#include <random>

#include "pixels/resizer.h"
#include "platform/isa.h"
#include "require.h"

namespace {

using namespace clipfeed;
using namespace clipfeed::pixels;
using Bytes = std::vector<uint8_t>;

std::mt19937 generator(0);
int below(int limit) { return static_cast<int>(generator() % static_cast<unsigned>(limit)); }

// Black and white alone drive the sums to their extremes.
Bytes noise(int size, bool extreme) {
  Bytes bytes(static_cast<size_t>(size));
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(extreme ? 255 * below(2) : below(256));
  return bytes;
}

Axis random_axis(int most, bool resized) {
  Axis axis;
  axis.source = 1 + below(most);
  axis.origin = below(2) ? below(9) : 0;
  axis.scaled = resized ? 1 + below(below(3) ? most : 9) : axis.source;
  axis.count = below(2) ? axis.scaled : 1 + below(axis.scaled);
  axis.offset = below(axis.scaled - axis.count + 1);
  axis.reversed = below(3) == 0;
  axis.mirrored = below(3) == 0;
  return axis;
}

struct Picture {
  Picture(int width, int height) {
    const bool extreme = below(4) == 0;
    const auto add_plane = [&](int plane, int columns, int rows) {
      const int stride = columns + below(3);
      memory[plane] = noise(stride * (rows - 1) + columns, extreme);
      image.planes[plane] = {memory[plane].data(), stride};
    };
    image.matrix = yuv_matrix(std::array{0, 1, 6, 9}[below(4)], below(2));  // 0 is RGB
    add_plane(0, image.matrix ? width : 3 * width, height);
    if (!image.matrix) return;
    image.chroma_row_shift = below(2);
    for (const int plane : {1, 2})
      add_plane(plane, (width + 1) / 2, ((height - 1) >> image.chroma_row_shift) + 1);
  }

  std::array<Bytes, 3> memory;
  Image image;
};

void compare_on_random_geometry() {
  const bool resized = below(4) > 0;
  const Axis across = random_axis(300, resized), down = random_axis(40, resized);
  const Picture picture(across.origin + across.source, down.origin + down.source);
  const ptrdiff_t width = across.count, height = down.count, item = below(2) ? 1 : 2 << below(3);
  std::vector<uint64_t> levels(3 * 256);
  for (uint64_t& level : levels) level = uint64_t{generator()} * generator();
  // Planar, transposed, and with interleaved channels.
  const std::array<ptrdiff_t, 3> layouts[] = {
      {width * height, width, 1}, {width * height, 1, height}, {1, 3 * width, 3}};
  const auto strides = layouts[below(3)];

  const auto interpolation = static_cast<Interpolation>(below(5));
  const bool transposed = below(2);
  const int channels = interpolation == Interpolation::nearest && below(2) ? 1 : 3;

  const auto draw = [&](Isa isa) {
    set_active_isa(isa);
    Bytes out(static_cast<size_t>(3 * width * height * item));
    make_resizer(interpolation, across, down, transposed)
        ->resize(picture.image, {out.data(), strides[0] * item, strides[1] * item, strides[2] * item,
                                 item > 1 ? levels.data() : nullptr, static_cast<size_t>(item), channels});
    return out;
  };
  const Bytes expected = draw(Isa::portable);
  for (const Isa isa : supported_isas()) {
    if (isa != Isa::portable) require(draw(isa) == expected, "vector code gives the portable code's bytes");
  }
}

}  // namespace

int main() {
  for (int round = 0; round < 4000; ++round) compare_on_random_geometry();
  std::printf("%zu instruction sets\n", supported_isas().size());
}
