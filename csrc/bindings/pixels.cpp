#include <pybind11/stl.h>

#include "bindings/topics.h"
#include "pixels/resizer.h"

namespace clipfeed {
namespace {

using namespace pixels;

// A Python buffer, and the distance between its rows.
using PlaneArgument = std::pair<py::buffer, ptrdiff_t>;

// Checks every buffer against the geometry, so that no mistake in Python reaches memory.
class CheckedResizer {
 public:
  CheckedResizer(const Axis& horizontal, const Axis& vertical)
      : horizontal_(horizontal), vertical_(vertical), resizer_(horizontal, vertical) {}

  void resize(const std::vector<PlaneArgument>& planes, const std::optional<YuvMatrix>& matrix,
              int chroma_row_shift, const py::buffer& out, const std::optional<py::buffer>& levels) {
    require(planes.size() == (matrix ? 3u : 1u) && (chroma_row_shift == 0 || chroma_row_shift == 1));
    Image image{.planes = {}, .matrix = matrix, .chroma_row_shift = chroma_row_shift};
    std::vector<py::buffer_info> held;
    for (size_t i = 0; i < planes.size(); ++i) {
      const py::buffer_info& buffer = held.emplace_back(planes[i].first.request());
      const ptrdiff_t stride = planes[i].second;
      const ptrdiff_t width = !matrix  ? 3 * horizontal_.source
                              : i == 0 ? horizontal_.source
                                       : (horizontal_.source + 1) / 2;
      const ptrdiff_t last_row = (vertical_.source - 1) >> (i == 0 ? 0 : chroma_row_shift);
      require(PyBuffer_IsContiguous(buffer.view(), 'C') && stride >= width &&
              last_row * stride + width <= buffer.view()->len);
      image.planes[i] = {static_cast<const uint8_t*>(buffer.ptr), stride};
    }

    const py::buffer_info to = out.request(true);
    require(to.shape == std::vector<py::ssize_t>{3, vertical_.count, horizontal_.count});
    Target target{static_cast<uint8_t*>(to.ptr), to.strides[0], to.strides[1], to.strides[2]};
    require((to.itemsize == 1) == !levels && to.itemsize <= 8);
    if (levels) {
      const py::buffer_info& table = held.emplace_back(levels->request());
      require(table.size == 256 && table.itemsize == to.itemsize && table.strides[0] == to.itemsize);
      target.levels = table.ptr;
      target.item_size = static_cast<size_t>(to.itemsize);
    }
    py::gil_scoped_release released;
    resizer_.resize(image, target);
  }

 private:
  static void require(bool fits) {
    if (!fits) throw py::value_error("the buffers do not fit the resizer");
  }

  Axis horizontal_, vertical_;
  Resizer resizer_;
};

}  // namespace

void register_pixels(py::module_ m) {
  using namespace py::literals;
  py::class_<Axis>(m, "Axis").def(py::init<int, int, int, int, bool>(), "source"_a, "scaled"_a, "offset"_a,
                                  "count"_a, "reversed"_a);
  py::class_<YuvMatrix>(m, "YuvMatrix");
  m.def("yuv_matrix", &yuv_matrix, "code"_a, "full_range"_a);
  py::class_<CheckedResizer>(m, "Resizer")
      .def(py::init<const Axis&, const Axis&>(), "horizontal"_a, "vertical"_a)
      .def("resize", &CheckedResizer::resize, "planes"_a, "matrix"_a, "chroma_row_shift"_a, "out"_a,
           "levels"_a);
}

}  // namespace clipfeed
