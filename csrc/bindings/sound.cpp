#include "mp4/sound.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <cmath>

#include "bindings/python_source.h"
#include "sound/reader.h"

namespace clipfeed {
namespace {

using namespace py::literals;

sound::Window window_of(double start, py::array& out, int rate) {
  constexpr py::ssize_t size = sizeof(float);
  if (!py::isinstance<py::array_t<float>>(out) || out.ndim() != 2 || out.shape(0) < 1 || out.shape(0) > 8 ||
      out.strides(0) % size || out.strides(1) % size)
    throw py::value_error("sound needs a float32 array of 1 to 8 channels by samples");
  if (!(std::abs(start) < 1e12) || rate < 1000 || rate > 768'000)
    throw py::value_error("sound needs a finite start and a rate of 1000 to 768000");
  return {start,
          static_cast<float*>(out.mutable_data()),
          static_cast<int>(out.shape(0)),
          rate,
          out.shape(1),
          out.strides(0) / size,
          out.strides(1) / size};
}

}  // namespace

void register_sound(py::module_ m) {
  m.def(
      "read",
      [](const libav::Library& av, const std::string& formats, const py::object& source,
         const media::SoundIndex& index, std::vector<std::pair<double, py::array>> wanted, int rate) {
        std::vector<sound::Window> windows;
        for (auto& [start, out] : wanted) windows.push_back(window_of(start, out, rate));
        PythonSource bytes(source);
        WithoutGil released;
        sound::read_windows(av, formats, bytes, index, windows);
      },
      "library"_a, "formats"_a, "source"_a, "index"_a, "windows"_a, "rate"_a);
  m.def(
      "read_mp4",
      [](const py::object& source) -> std::optional<std::tuple<media::SoundIndex, double, double>> {
        PythonSource bytes(source);
        WithoutGil released;
        const auto file = mp4::read_sound_file(bytes);
        if (!file) return {};
        return std::tuple(file->index, file->start, file->duration);
      },
      "source"_a);
}

}  // namespace clipfeed
