// Copies between arrays of any strides. Items are opaque bytes, so every dtype is served alike.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace clipfeed {

struct StridedArray {
  static constexpr std::size_t max_ndim = 8;

  std::byte* data = nullptr;
  std::int64_t item_bytes = 1;  // 1, 2, 4 or 8.
  std::size_t ndim = 0;
  std::array<std::int64_t, max_ndim> shape{};
  std::array<std::int64_t, max_ndim> strides{};  // In bytes, never negative.

  std::int64_t bytes() const;
};

// Whether the shapes agree from axis `from` on.
bool same_shape(const StridedArray& a, const StridedArray& b, std::size_t from = 0);

// Whether copy_array may be used: one shape and item size, memory apart, and `out` not broadcast.
bool can_copy(const StridedArray& out, const StridedArray& source);

void copy_array(const StridedArray& out, const StridedArray& source);

// Writes the parts' items one after another, each part in row-major order: both a stack and a
// concatenation along the first axis.
void join_arrays(std::byte* out, std::span<const StridedArray> parts);

}  // namespace clipfeed
