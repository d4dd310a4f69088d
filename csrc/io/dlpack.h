// The parts of DLPack's ABI through which we read torch's tensors and decord's pictures.
#pragma once

#include <cstddef>
#include <cstdint>

namespace clipfeed::dlpack {

constexpr std::int32_t cpu = 1, cuda = 2;
constexpr std::uint8_t complex_kind = 5;

struct Tensor {
  std::byte* data;
  std::int32_t device_type, device_id;
  std::int32_t ndim;
  std::uint8_t kind, bits;
  std::uint16_t lanes;
  const std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};

// A tensor that its owner keeps alive until it is released.
struct ManagedTensor {
  Tensor tensor;
  void* owner;
  void (*release)(ManagedTensor*);
};

}  // namespace clipfeed::dlpack
