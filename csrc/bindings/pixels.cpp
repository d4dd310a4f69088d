#include "bindings/pixels.h"

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

namespace clipfeed {
namespace {

using namespace pixels;

// A Python buffer, and the distance between its rows.
using PlaneArgument = std::pair<py::object, ptrdiff_t>;

void require(bool fits) {
  if (!fits) throw py::value_error("the buffers do not fit the clip");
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

void write_picture(HeldWriter& self, const std::vector<uint32_t>& frames, int width, int height,
                   const std::vector<PlaneArgument>& planes, const YuvMatrix* matrix, int chroma_row_shift) {
  require(planes.size() == (matrix ? 3u : 1u) && (chroma_row_shift == 0 || chroma_row_shift == 1));
  require(width > 0 && height > 0);
  Image image{.planes = {},
              .matrix = matrix ? std::optional(*matrix) : std::nullopt,
              .chroma_row_shift = chroma_row_shift};
  std::array<HeldBytes, 3> held;
  for (size_t i = 0; i < planes.size(); ++i) {
    const Py_buffer& buffer = held[i].hold(planes[i].first);
    const ptrdiff_t stride = planes[i].second;
    const ptrdiff_t row = !matrix ? ptrdiff_t{3} * width : i == 0 ? width : (ptrdiff_t{width} + 1) / 2;
    const ptrdiff_t last_row = (height - 1) >> (i == 0 ? 0 : chroma_row_shift);
    require(stride >= row && last_row * stride + row <= buffer.len);
    image.planes[i] = {static_cast<const uint8_t*>(buffer.buf), stride};
  }
  WithoutGil released;
  self.writer.write(frames, width, height, image);
}

// Each output's source pixels and their shares, as two arrays of [outputs, taps].
template <class AnyFilter>
py::tuple taps_of(const AnyFilter& filter, float whole) {
  py::array_t<int64_t> sources({filter.count, filter.most_taps});
  py::array_t<float> shares({filter.count, filter.most_taps});
  int64_t* source = sources.mutable_data();
  for (const int first : filter.first) {
    for (int tap = 0; tap < filter.most_taps; ++tap)
      *source++ = std::min(filter.begin + first + tap, filter.end - 1);
  }
  std::ranges::transform(filter.weights, shares.mutable_data(), [&](float weight) { return weight / whole; });
  return py::make_tuple(sources, shares);
}

py::tuple taps_along(Interpolation interpolation, const Axis& axis) {
  if (interpolation == Interpolation::bilinear) return taps_of(Filter(axis, 1), whole_weight);
  const SignedFilter filter(interpolation, axis, 1);
  return taps_of(filter, static_cast<float>(1 << filter.shift));
}

}  // namespace

HeldClip::HeldClip(const py::buffer& out, const std::optional<py::buffer>& levels) : out_(out.request(true)) {
  require(out_.ndim == 4 && (out_.shape[1] == 3 || out_.shape[1] == 1));
  require((out_.itemsize == 1) == !levels && out_.itemsize <= 8);
  require(out_.shape[0] <= INT32_MAX && out_.shape[2] <= 1 << 16 && out_.shape[3] <= 1 << 16);
  if (levels) {
    levels_ = levels->request();
    require(levels_.shape == std::vector<py::ssize_t>{out_.shape[1], 256} &&
            levels_.itemsize == out_.itemsize);
    require(levels_.strides == std::vector{256 * out_.itemsize, out_.itemsize});
  }
  const auto extent = [&](size_t axis) { return static_cast<int>(out_.shape[axis]); };
  clip_ = {{static_cast<uint8_t*>(out_.ptr), out_.strides[1], out_.strides[2], out_.strides[3], levels_.ptr,
            static_cast<size_t>(out_.itemsize), extent(1)},
           out_.strides[0],
           extent(0),
           extent(3),
           extent(2)};
}

void register_pixels(py::module_ m) {
  using namespace py::literals;
  py::class_<YuvMatrix>(m, "YuvMatrix").def_property_readonly("factors", [](const YuvMatrix& self) {
    return std::tuple(self.luma_offset, self.luma, self.red_v, self.green_u, self.green_v, self.blue_u);
  });
  m.def("yuv_matrix", &yuv_matrix, "code"_a, "full_range"_a);
  m.def(
      "orientation_of",
      [](const std::array<double, 4>& matrix) {
        const Orientation turn = Orientation::from_matrix(matrix);
        return std::tuple(turn.transposed, turn.mirror_x, turn.mirror_y);
      },
      "matrix"_a);
  py::class_<Display>(m, "Display")
      .def(py::init([](int width, int height, double pixel_aspect, std::array<bool, 3> turn) {
             return Display{width, height, pixel_aspect, {turn[0], turn[1], turn[2]}};
           }),
           "width"_a, "height"_a, "pixel_aspect"_a, "orientation"_a);
  py::native_enum<Interpolation>(m, "Interpolation", "enum.Enum")
      .value("bilinear", Interpolation::bilinear)
      .value("bicubic", Interpolation::bicubic)
      .value("lanczos", Interpolation::lanczos)
      .value("area", Interpolation::area)
      .value("nearest", Interpolation::nearest)
      .finalize();
  py::class_<Framing>(m, "Framing")
      .def(py::init([](bool crop, bool flip, std::optional<std::array<double, 2>> anchor,
                       Interpolation interpolation, double zoom, std::optional<double> aspect) {
             if (anchor && !std::ranges::all_of(*anchor, [](double at) { return at >= 0 && at < 1; })) {
               throw py::value_error("the anchor lies outside the picture");
             }
             if (!(zoom > 0 && zoom <= 1)) throw py::value_error("zoom must be above 0 and at most 1");
             return Framing{crop, flip, anchor, interpolation, zoom, aspect};
           }),
           "crop"_a, "flip"_a, "anchor"_a, "interpolation"_a, "zoom"_a, "aspect"_a)
      .def(
          "spans",
          [](const Framing& self, const Display& display, int width, int height) {
            const auto [x, y] = self.spans(display, width, height);
            return std::pair(std::tuple(x.scaled, x.offset, x.size), std::tuple(y.scaled, y.offset, y.size));
          },
          "display"_a, "width"_a, "height"_a)
      .def(
          "taps",
          [](const Framing& self, const Display& display, int width, int height) {
            const auto [x, y] = self.axes(display, width, height);
            return py::make_tuple(taps_along(self.interpolation, x), taps_along(self.interpolation, y));
          },
          "display"_a, "width"_a, "height"_a);
  py::class_<HeldWriter>(m, "Writer")
      .def(py::init<const Display&, const Framing&, const std::vector<uint32_t>&, const py::buffer&,
                    const std::optional<py::buffer>&>(),
           "display"_a, "framing"_a, "frames"_a, "out"_a, "levels"_a)
      .def("write", &write_picture, "frames"_a, "width"_a, "height"_a, "planes"_a, "matrix"_a,
           "chroma_row_shift"_a)
      .def_property_readonly("saw_other_size",
                             [](const HeldWriter& self) { return self.writer.saw_other_size(); });
}

}  // namespace clipfeed
