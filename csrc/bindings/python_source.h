// Lets kernels that run without the GIL read a clipfeed.storage.source.ByteSource.
#pragma once

#include <optional>
#include <string_view>

#include "bindings/topics.h"
#include "io/byte_source.h"

namespace clipfeed {

inline ByteView view_of(const py::bytes& bytes) {
  const std::string_view text = bytes;
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

inline py::bytes to_python(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Made and destroyed with the GIL held.
class PythonSource final : public ByteSource {
 public:
  explicit PythonSource(const py::object& source)
      : read_(source.attr("read")), size_(source.attr("size").cast<uint64_t>()) {}

  uint64_t size() const override { return size_; }

  Bytes read(uint64_t offset, uint64_t size) override {
    WithGil held;
    const py::bytes data = call_python(read_, offset, size);
    const ByteView view = view_of(data);
    std::optional<WithoutGil> released;
    if (view.size() > brief_copy) released.emplace();
    return {view.begin(), view.end()};
  }

 private:
  static constexpr size_t brief_copy = 1 << 16;  // quicker than handing the GIL over

  py::object read_;
  uint64_t size_;
};

}  // namespace clipfeed
