#include "pixels/deep.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "platform/isa.h"

namespace clipfeed::pixels {
namespace {

template <class Sample>
inline void add_row(const uint8_t* __restrict row, float weight, int count, float* __restrict sums) {
  for (int x = 0; x < count; ++x) {
    Sample sample;
    std::memcpy(&sample, row + sizeof sample * static_cast<size_t>(x), sizeof sample);
    sums[x] += weight * static_cast<float>(sample);
  }
}

template <class Sample>
CLIPFEED_AVX2 void add_row_avx2(const uint8_t* row, float weight, int count, float* sums) {
  add_row<Sample>(row, weight, count, sums);
}

// Both round to the nearest, and of two to the even one.
uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

uint16_t to_float16(float value) {
  const float size = std::abs(value);
  const auto bits = std::bit_cast<uint32_t>(size);
  const uint32_t tiny = std::bit_cast<uint32_t>(size + 0.5f) - std::bit_cast<uint32_t>(0.5f);
  const uint32_t usual = (bits - (112u << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  return static_cast<uint16_t>((size < 0x1p-14f ? tiny : usual) | (std::signbit(value) ? 0x8000u : 0));
}

void store(const std::vector<Rgb>& row, int channel, ptrdiff_t y, const Target& target) {
  const auto c = static_cast<size_t>(channel);
  const auto store_each = [&](auto encode) {
    uint8_t* to = target.data + channel * target.channel_stride + y * target.row_stride;
    for (const Rgb& pixel : row) {
      const auto item = encode(std::min(std::max(pixel[c], 0.0f), 1.0f));
      std::memcpy(to, &item, sizeof item);
      to += target.column_stride;
    }
  };
  const double gain = target.gain[c], bias = target.bias[c];
  const auto scaled = [=](float level) { return static_cast<float>(level * gain + bias); };
  if (target.item_size == 1) return store_each([](float x) { return static_cast<uint8_t>(255 * x + 0.5f); });
  if (target.item_size == 4) return store_each(scaled);
  if (target.item_size == 8) return store_each([=](float level) { return level * gain + bias; });
  if (target.is_bfloat16) return store_each([=](float level) { return to_bfloat16(scaled(level)); });
  store_each([=](float level) { return to_float16(scaled(level)); });
}

// Each output's source pixels and their weights, whichever filter it is.
template <class AnyFilter>
std::vector<std::vector<std::pair<int, float>>> listed(const AnyFilter& filter) {
  std::vector<std::vector<std::pair<int, float>>> all(static_cast<size_t>(filter.count));
  for (size_t i = 0; i < all.size(); ++i) {
    const auto* weights = filter.weights_of(static_cast<int>(i));
    const auto sum = static_cast<float>(std::accumulate(weights, weights + filter.taps[i], 0));
    for (int tap = 0; tap < filter.taps[i]; ++tap)
      all[i].emplace_back(std::min(filter.begin + filter.first[i] + tap, filter.end - 1), weights[tap] / sum);
  }
  return all;
}

}  // namespace

void DeepImage::set_rgb() {
  const float unit = 1 / static_cast<float>((1 << bits) - 1);
  for (size_t i = 0; i < 3; ++i) matrix[i][count == 1 ? 0 : i] = unit;
}

bool DeepImage::set_yuv(int code, bool full_range) {
  const bool is_bt601 = code == 2 || code == 5 || code == 6;
  if (!is_bt601 && code != 1 && code != 9) return false;
  const float red = is_bt601 ? 0.299f : code == 1 ? 0.2126f : 0.2627f;
  const float blue = is_bt601 ? 0.114f : code == 1 ? 0.0722f : 0.0593f, green = 1 - red - blue;
  const auto step = static_cast<float>(1 << (bits - 8)), most = static_cast<float>((1 << bits) - 1);
  const float luma = 1 / (full_range ? most : 219 * step), chroma = 2 / (full_range ? most : 224 * step);
  const float red_v = chroma * (1 - red), blue_u = chroma * (1 - blue);
  zero = {full_range ? 0 : 16 * step, 128 * step, 128 * step};
  matrix = {{{luma, 0, red_v}, {luma, -blue_u * blue / green, -red_v * red / green}, {luma, blue_u, 0}}};
  return true;
}

// Neighbouring pixels share a sample of a smaller plane, as in the kernels for bytes.
DeepResizer::Taps::Taps(Interpolation interpolation, const Axis& axis, int shift_) : shift(shift_) {
  const auto all = interpolation == Interpolation::bilinear ? listed(Filter(axis, 1))
                                                            : listed(SignedFilter(interpolation, axis, 1));
  begin = INT32_MAX, end = each = 0;
  for (const auto& taps : all) {
    const int low = taps.front().first >> shift, high = (taps.back().first >> shift) + 1;
    first.push_back(low);
    begin = std::min(begin, low), end = std::max(end, high), each = std::max(each, high - low);
  }
  weights.resize(all.size() * static_cast<size_t>(each));
  for (size_t i = 0; i < all.size(); ++i) {
    for (const auto& [source, weight] : all[i])
      weights[i * static_cast<size_t>(each) + static_cast<size_t>((source >> shift) - first[i])] += weight;
  }
}

DeepResizer::DeepResizer(Interpolation interpolation, const Axis& horizontal, const Axis& vertical)
    : interpolation_(interpolation),
      axes_{horizontal, vertical},
      out_(static_cast<size_t>(horizontal.count)) {}

void DeepResizer::resize(const DeepImage& image, const Target& target) {
  if (columns_.empty() || columns_[1].shift != image.shift_x || rows_[1].shift != image.shift_y) {
    columns_ = {{interpolation_, axes_[0], 0}, {interpolation_, axes_[0], image.shift_x}};
    rows_ = {{interpolation_, axes_[1], 0}, {interpolation_, axes_[1], image.shift_y}};
  }
  for (int y = 0; y < axes_[1].count; ++y) {
    for (size_t plane = 0; plane < static_cast<size_t>(image.count); ++plane) resize_row(image, plane, y);
    for (Rgb& pixel : out_) {
      const float a = pixel[0] - image.zero[0], b = pixel[1] - image.zero[1], c = pixel[2] - image.zero[2];
      for (size_t i = 0; i < 3; ++i)
        pixel[i] = image.matrix[i][0] * a + image.matrix[i][1] * b + image.matrix[i][2] * c;
      if (target.channels == 1 && image.count == 3)
        pixel[0] = 0.299f * pixel[0] + 0.587f * pixel[1] + 0.114f * pixel[2];
    }
    if (image.map) image.map->apply(out_.data(), out_.size());
    for (int channel = 0; channel < target.channels; ++channel) store(out_, channel, y, target);
  }
}

void DeepResizer::resize_row(const DeepImage& image, size_t plane, int y) {
  const Taps &columns = columns_[plane > 0], &rows = rows_[plane > 0];
  const int width = columns.end - columns.begin;
  const bool wide = image.bits > 8, avx2 = active_isa() == Isa::avx2;
  const auto add = wide ? (avx2 ? add_row_avx2<uint16_t> : add_row<uint16_t>)
                        : (avx2 ? add_row_avx2<uint8_t> : add_row<uint8_t>);
  line_.assign(static_cast<size_t>(width + columns.each), 0);
  for (int tap = 0; tap < rows.each; ++tap) {
    const float weight =
        rows.weights[static_cast<size_t>(y) * static_cast<size_t>(rows.each) + static_cast<size_t>(tap)];
    if (weight == 0) continue;  // also those past the picture
    const uint8_t* row = image.planes[plane].row(rows.first[static_cast<size_t>(y)] + tap);
    add(row + (wide ? 2 : 1) * columns.begin, weight, width, line_.data());
  }
  const float* weights = columns.weights.data();
  for (size_t x = 0; x < out_.size(); ++x, weights += columns.each) {
    const float* from = line_.data() + (columns.first[x] - columns.begin);
    out_[x][plane] = std::inner_product(from, from + columns.each, weights, 0.0f);
  }
}

}  // namespace clipfeed::pixels
