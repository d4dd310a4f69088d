#include "buckets/copy.h"

#include <algorithm>
#include <cstring>

#include "buckets/stream.h"

namespace clipfeed {
namespace {

// An output this large leaves the core's cache before anyone reads it, so it may as well bypass it.
constexpr std::int64_t streamed_output_bytes = std::int64_t{2} << 20;
// Shorter runs have too many partial cache lines, which streaming makes slow.
constexpr std::int64_t streamed_run_bytes = 1024;
// Items gathered from one row before moving to the next, which then finds their cache lines loaded.
constexpr std::int64_t tile_items = 128;

struct Axis {
  std::int64_t size = 1, out_stride = 0, source_stride = 0;
};

// The axes of a copy, innermost first, with neighbours merged wherever both arrays allow it.
struct Axes {
  std::array<Axis, StridedArray::max_ndim> axes;
  std::size_t count = 0;

  Axes(const StridedArray& out, const StridedArray& source) {
    for (std::size_t i = out.ndim; i-- > 0;) {
      const Axis axis{out.shape[i], out.strides[i], source.strides[i]};
      if (axis.size == 1) continue;
      Axis* inner = count ? &axes[count - 1] : nullptr;
      if (inner && axis.out_stride == inner->size * inner->out_stride &&
          axis.source_stride == inner->size * inner->source_stride) {
        inner->size *= axis.size;
      } else {
        axes[count++] = axis;
      }
    }
  }

  // Calls `visit` at each position along the axes from `inner` up to, but not including, `outer`.
  template <class Visit>
  void walk(std::size_t inner, std::size_t outer, std::byte* out, const std::byte* source,
            Visit visit) const {
    if (outer <= inner) return visit(out, source);
    const Axis axis = axes[outer - 1];
    for (std::int64_t i = 0; i < axis.size; ++i) {
      walk(inner, outer - 1, out + i * axis.out_stride, source + i * axis.source_stride, visit);
    }
  }
};

template <std::size_t ItemBytes>
void gather(Axes plan, std::byte* out, const std::byte* source) {
  // Rows run along the axis on which the source is densest, so a transposition reads each line once.
  const auto outer = std::span(plan.axes).first(std::max<std::size_t>(plan.count, 2)).subspan(1);
  std::iter_swap(outer.begin(), std::min_element(outer.begin(), outer.end(), [](Axis a, Axis b) {
                   return a.source_stride < b.source_stride;
                 }));
  plan.walk(2, plan.count, out, source, [&](std::byte* to, const std::byte* from) {
    const Axis columns = plan.axes[0], rows = plan.axes[1];
    for (std::int64_t tile = 0; tile < columns.size; tile += tile_items) {
      const std::int64_t end = std::min(tile + tile_items, columns.size);
      for (std::int64_t row = 0; row < rows.size; ++row) {
        for (std::int64_t column = tile; column < end; ++column) {
          std::memcpy(to + row * rows.out_stride + column * columns.out_stride,
                      from + row * rows.source_stride + column * columns.source_stride, ItemBytes);
        }
      }
    }
  });
}

void copy_runs(const Axes& plan, std::byte* out, const std::byte* source, std::int64_t run_bytes,
               [[maybe_unused]] std::int64_t output_bytes) {
  const auto run = static_cast<std::size_t>(run_bytes);
  [[maybe_unused]] const bool stream =
      output_bytes >= streamed_output_bytes && run_bytes >= streamed_run_bytes;
#ifdef CLIPFEED_X86
  if (stream && active_isa() == Isa::avx2) {
    plan.walk(1, plan.count, out, source,
              [run](std::byte* to, const std::byte* from) { stream_bytes_avx2(to, from, run); });
    return finish_streaming_avx2();
  }
#endif
  plan.walk(1, plan.count, out, source,
            [run](std::byte* to, const std::byte* from) { std::memcpy(to, from, run); });
}

// `output_bytes` is the size of the whole of which `out` is a part.
void copy_part(const StridedArray& out, const StridedArray& source, std::int64_t output_bytes) {
  if (source.bytes() == 0) return;
  const Axes plan(out, source);
  const Axis inner = plan.axes[0];
  const std::int64_t item = source.item_bytes;
  if (inner.out_stride == item && inner.source_stride == item) {
    return copy_runs(plan, out.data, source.data, inner.size * item, output_bytes);
  }
  const auto gather_items = item == 1 ? gather<1> : item == 2 ? gather<2> : item == 4 ? gather<4> : gather<8>;
  gather_items(plan, out.data, source.data);
}

// Bytes from the first item of a non-empty array to the end of its last.
std::int64_t extent(const StridedArray& array) {
  std::int64_t bytes = array.item_bytes;
  for (std::size_t i = 0; i < array.ndim; ++i) bytes += (array.shape[i] - 1) * array.strides[i];
  return bytes;
}

}  // namespace

std::int64_t StridedArray::bytes() const {
  std::int64_t product = item_bytes;
  for (std::size_t i = 0; i < ndim; ++i) product *= shape[i];
  return product;
}

bool same_shape(const StridedArray& a, const StridedArray& b, std::size_t from) {
  if (a.ndim != b.ndim) return false;
  for (std::size_t i = from; i < a.ndim; ++i) {
    if (a.shape[i] != b.shape[i]) return false;
  }
  return true;
}

bool can_copy(const StridedArray& out, const StridedArray& source) {
  if (out.item_bytes != source.item_bytes || !same_shape(out, source)) return false;
  if (out.bytes() == 0) return true;
  for (std::size_t i = 0; i < out.ndim; ++i) {
    if (out.shape[i] > 1 && out.strides[i] == 0) return false;
  }
  const std::int64_t gap =
      reinterpret_cast<std::intptr_t>(source.data) - reinterpret_cast<std::intptr_t>(out.data);
  return gap >= extent(out) || -gap >= extent(source);
}

void copy_array(const StridedArray& out, const StridedArray& source) { copy_part(out, source, out.bytes()); }

void join_arrays(std::byte* out, std::span<const StridedArray> parts) {
  std::int64_t output_bytes = 0;
  for (const StridedArray& part : parts) output_bytes += part.bytes();
  for (const StridedArray& part : parts) {
    StridedArray slot = part;
    slot.data = out;
    std::int64_t stride = part.item_bytes;
    for (std::size_t i = part.ndim; i-- > 0; stride *= part.shape[i]) slot.strides[i] = stride;
    copy_part(slot, part, output_bytes);
    out += stride;
  }
}

}  // namespace clipfeed
