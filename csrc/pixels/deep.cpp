#include "pixels/deep.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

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

inline void add_tap(const float* __restrict line, const int* __restrict first,
                    const float* __restrict weights, size_t count, float* __restrict sums) {
  for (size_t x = 0; x < count; ++x) sums[x] += line[first[x]] * weights[x];
}

inline void to_rgb(const DeepImage& image, size_t count, float* __restrict first, float* __restrict second,
                   float* __restrict third) {
  const auto matrix = image.matrix;
  const Rgb zero = image.zero;
  for (size_t x = 0; x < count; ++x) {
    const float a = first[x] - zero[0], b = second[x] - zero[1], c = third[x] - zero[2];
    first[x] = matrix[0][0] * a + matrix[0][1] * b + matrix[0][2] * c;
    second[x] = matrix[1][0] * a + matrix[1][1] * b + matrix[1][2] * c;
    third[x] = matrix[2][0] * a + matrix[2][1] * b + matrix[2][2] * c;
  }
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

inline void store(std::span<const float> row, int channel, ptrdiff_t y, const Target& target) {
  const auto c = static_cast<size_t>(channel);
  const auto store_each = [&](auto encode) {
    uint8_t* to = target.data + channel * target.channel_stride + y * target.row_stride;
    const auto store_with = [&](ptrdiff_t stride) {
      for (ptrdiff_t x = 0; x < std::ssize(row); ++x) {
        const auto item = encode(within_one(row[static_cast<size_t>(x)]));
        std::memcpy(to + x * stride, &item, sizeof item);
      }
    };
    constexpr ptrdiff_t dense = sizeof encode(0.0f);  // a constant stride can be vectorised
    target.column_stride == dense ? store_with(dense) : store_with(target.column_stride);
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
      weights[static_cast<size_t>((source >> shift) - first[i]) * all.size() + i] += weight;
  }
}

DeepResizer::DeepResizer(Interpolation interpolation, const Axis& horizontal, const Axis& vertical)
    : interpolation_(interpolation), axes_{horizontal, vertical} {
  out_.fill(std::vector<float>(static_cast<size_t>(horizontal.count)));
}

void DeepResizer::resize(const DeepImage& image, const Target& target) {
  if (columns_.empty() || columns_[1].shift != image.shift_x || rows_[1].shift != image.shift_y) {
    columns_ = {{interpolation_, axes_[0], 0}, {interpolation_, axes_[0], image.shift_x}};
    rows_ = {{interpolation_, axes_[1], 0}, {interpolation_, axes_[1], image.shift_y}};
  }
  auto& [red, green, blue] = out_;
  for (int y = 0; y < axes_[1].count; ++y) {
    vectorised([&] {
      for (size_t plane = 0; plane < static_cast<size_t>(image.count); ++plane) resize_row(image, plane, y);
      to_rgb(image, out_[0].size(), out_[0].data(), out_[1].data(), out_[2].data());
    });
    for (size_t x = 0; target.channels == 1 && image.count == 3 && x < red.size(); ++x)
      red[x] = 0.299f * red[x] + 0.587f * green[x] + 0.114f * blue[x];
    if (image.map) image.map->apply(red.data(), green.data(), blue.data(), red.size());
    for (int channel = 0; channel < target.channels; ++channel)
      vectorised([&] { store(out_[static_cast<size_t>(channel)], channel, y, target); });
  }
}

inline void DeepResizer::resize_row(const DeepImage& image, size_t plane, int y) {
  const Taps &columns = columns_[plane > 0], &rows = rows_[plane > 0];
  const int width = columns.end - columns.begin;
  line_.assign(static_cast<size_t>(columns.end + columns.each), 0);
  for (int tap = 0; tap < rows.each; ++tap) {
    const float weight = rows.weights_of(tap)[y];
    if (weight == 0) continue;  // also those past the picture
    const uint8_t* row = image.planes[plane].row(rows.first[static_cast<size_t>(y)] + tap);
    if (image.bits > 8) {
      add_row<uint16_t>(row + 2 * columns.begin, weight, width, line_.data() + columns.begin);
    } else {
      add_row<uint8_t>(row + columns.begin, weight, width, line_.data() + columns.begin);
    }
  }
  std::vector<float>& sums = out_[plane];
  std::ranges::fill(sums, 0.0f);
  for (int tap = 0; tap < columns.each; ++tap)
    add_tap(line_.data() + tap, columns.first.data(), columns.weights_of(tap), sums.size(), sums.data());
}

}  // namespace clipfeed::pixels
