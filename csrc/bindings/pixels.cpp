#include <pybind11/stl.h>

#include "bindings/topics.h"
#include "pixels/resizer.h"

namespace clipfeed {
namespace {

using namespace pixels;

// A Python buffer, and the distance between its rows.
using PlaneArgument = std::pair<py::object, ptrdiff_t>;

void require(bool fits) {
  if (!fits) throw py::value_error("the buffers do not fit the resizer");
}

// The bytes of a contiguous Python buffer, which costs far less to ask for than its shape.
class HeldBytes {
 public:
  HeldBytes() = default;
  HeldBytes(const HeldBytes&) = delete;
  ~HeldBytes() { PyBuffer_Release(&view_); }

  const Py_buffer& hold(const py::handle& owner) {
    if (PyObject_GetBuffer(owner.ptr(), &view_, PyBUF_SIMPLE) != 0) throw py::error_already_set();
    return view_;
  }

 private:
  Py_buffer view_{};
};

// Draws into one clip. Checks every buffer against the geometry, so that no mistake in Python reaches memory.
class ClipResizer {
 public:
  ClipResizer(const Axis& horizontal, const Axis& vertical, const py::buffer& out,
              const std::optional<py::buffer>& levels)
      : width_(horizontal.source),
        height_(vertical.source),
        resizer_(horizontal, vertical),
        out_(out.request(true)) {
    require(out_.ndim == 4 &&
            out_.shape == std::vector<py::ssize_t>{out_.shape[0], 3, vertical.count, horizontal.count});
    require((out_.itemsize == 1) == !levels && out_.itemsize <= 8);
    target_ = {nullptr,         out_.strides[1], out_.strides[2],
               out_.strides[3], nullptr,         static_cast<size_t>(out_.itemsize)};
    if (!levels) return;
    const Py_buffer& table = levels_.hold(*levels);
    require(table.len == 256 * out_.itemsize);
    target_.levels = table.buf;
  }

  void resize(const std::vector<PlaneArgument>& planes, const YuvMatrix* matrix, int chroma_row_shift,
              py::ssize_t slot) {
    require(planes.size() == (matrix ? 3u : 1u) && (chroma_row_shift == 0 || chroma_row_shift == 1));
    require(slot >= 0 && slot < out_.shape[0]);
    Image image{.planes = {},
                .matrix = matrix ? std::optional(*matrix) : std::nullopt,
                .chroma_row_shift = chroma_row_shift};
    std::array<HeldBytes, 3> held;
    for (size_t i = 0; i < planes.size(); ++i) {
      const Py_buffer& buffer = held[i].hold(planes[i].first);
      const ptrdiff_t stride = planes[i].second;
      const ptrdiff_t width = !matrix ? 3 * width_ : i == 0 ? width_ : (width_ + 1) / 2;
      const ptrdiff_t last_row = (height_ - 1) >> (i == 0 ? 0 : chroma_row_shift);
      require(stride >= width && last_row * stride + width <= buffer.len);
      image.planes[i] = {static_cast<const uint8_t*>(buffer.buf), stride};
    }
    target_.data = static_cast<uint8_t*>(out_.ptr) + slot * out_.strides[0];
    WithoutGil released;
    resizer_.resize(image, target_);
  }

 private:
  ptrdiff_t width_, height_;
  Resizer resizer_;
  py::buffer_info out_;
  HeldBytes levels_;
  Target target_;
};

}  // namespace

void register_pixels(py::module_ m) {
  using namespace py::literals;
  py::class_<Axis>(m, "Axis").def(py::init<int, int, int, int, bool>(), "source"_a, "scaled"_a, "offset"_a,
                                  "count"_a, "reversed"_a);
  py::class_<YuvMatrix>(m, "YuvMatrix");
  m.def("yuv_matrix", &yuv_matrix, "code"_a, "full_range"_a);
  py::class_<ClipResizer>(m, "Resizer")
      .def(py::init<const Axis&, const Axis&, const py::buffer&, const std::optional<py::buffer>&>(),
           "horizontal"_a, "vertical"_a, "out"_a, "levels"_a)
      .def("resize", &ClipResizer::resize, "planes"_a, "matrix"_a, "chroma_row_shift"_a, "slot"_a);
}

}  // namespace clipfeed
