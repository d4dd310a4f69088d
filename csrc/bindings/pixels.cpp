#include "bindings/pixels.h"

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

namespace clipfeed {
namespace {

using namespace pixels;

void require(bool fits) {
  if (!fits) throw py::value_error("the buffers do not fit the clip");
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

HeldClip::HeldClip(const py::buffer& out, const Levels& levels) : out_(out.request(true)) {
  require(out_.ndim == 4 && (out_.shape[1] == 3 || out_.shape[1] == 1));
  require((out_.itemsize == 1) == !levels && out_.itemsize <= 8);
  require(out_.shape[0] <= INT32_MAX && out_.shape[2] <= 1 << 16 && out_.shape[3] <= 1 << 16);
  if (levels) {
    levels_ = std::get<0>(*levels).request();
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
  if (levels) std::tie(std::ignore, clip_.first.gain, clip_.first.bias) = *levels;
  clip_.first.is_bfloat16 = out_.format == "h";
}

void register_pixels(py::module_ m) {
  using namespace py::literals;
  py::class_<YuvMatrix>(m, "YuvMatrix").def_property_readonly("factors", [](const YuvMatrix& self) {
    return std::tuple(self.luma_offset, self.luma, self.red_v, self.green_u, self.green_v, self.blue_u);
  });
  m.def("is_hdr", &is_hdr, "transfer"_a);
  m.def("is_wide", &is_wide, "primaries"_a);
  m.def("is_untagged_hd", &is_untagged_hd, "matrix"_a, "width"_a, "height"_a);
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
                       Interpolation interpolation, double zoom, std::optional<double> aspect, double ratio,
                       std::array<double, 4> region) {
             if (anchor && !std::ranges::all_of(*anchor, [](double at) { return at >= 0 && at < 1; })) {
               throw py::value_error("the anchor lies outside the picture");
             }
             if (!(zoom > 0 && zoom <= 1)) throw py::value_error("zoom must be above 0 and at most 1");
             const auto [left, top, right, bottom] = region;
             if (!(ratio > 0 && 0 <= left && left < right && right <= 1 && 0 <= top && top < bottom &&
                   bottom <= 1))
               throw py::value_error("the region lies outside the picture");
             return Framing{crop, flip, anchor, interpolation, zoom, aspect, ratio, region};
           }),
           "crop"_a, "flip"_a, "anchor"_a, "interpolation"_a, "zoom"_a, "aspect"_a, "ratio"_a, "region"_a)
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
                    const Levels&>(),
           "display"_a, "framing"_a, "frames"_a, "out"_a, "levels"_a)
      .def_property_readonly("saw_other_size",
                             [](const HeldWriter& self) { return self.writer.saw_other_size(); });
}

}  // namespace clipfeed
