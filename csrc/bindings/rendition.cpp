#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <numeric>

#include "bindings/pixels.h"
#include "bindings/python_source.h"
#include "media/limits.h"
#include "rendition/proxy.h"
#include "rendition/raw.h"

namespace clipfeed {
namespace {

using namespace rendition;
using namespace py::literals;
using Picture = py::array_t<uint8_t, py::array::c_style>;

void register_timeline(py::module_& m) {
  py::class_<Timeline>(m, "Timeline")
      .def(py::init<uint64_t, std::string, std::vector<double>, std::vector<uint32_t>>(), "stamp"_a,
           "identity"_a, "times"_a, "keyframes"_a)
      .def_static(
          "read",
          [](const py::object& source, uint64_t frames) {
            PythonSource bytes(source);
            return Timeline::read(bytes, frames);
          },
          "source"_a, "frames"_a)
      .def("write", [](const Timeline& self) { return to_python(self.write()); })
      .def_readonly("stamp", &Timeline::stamp)
      .def_readonly("identity", &Timeline::identity)
      .def_readonly("keyframes", &Timeline::keyframes)
      .def_property_readonly("times", [](const Timeline& self) {
        return py::array_t<double>(std::ssize(self.times), self.times.data());
      });
}

void register_stretches(py::module_& m) {
  py::native_enum<Form>(m, "Form", "enum.Enum")
      .value("raw", Form::raw)
      .value("lossy", Form::lossy)
      .value("lossless", Form::lossless)
      .finalize();
  py::class_<Recipe>(m, "Recipe")
      .def(py::init([](Form form, const std::string& name, int width, int height, uint32_t stretch_frames) {
             if (width < 1 || height < 1 || !stretch_frames)
               throw py::value_error("a rendition cannot be empty");
             media::check_frame_size(width, height);
             return Recipe{form, name, width, height, stretch_frames};
           }),
           "form"_a, "name"_a, "width"_a, "height"_a, "stretch_frames"_a)
      .def_readonly("form", &Recipe::form)
      .def_readonly("width", &Recipe::width)
      .def_readonly("height", &Recipe::height)
      .def_readonly("stretch_frames", &Recipe::stretch_frames);
  py::class_<Stretch>(m, "Stretch")
      .def_readonly("recipe", &Stretch::recipe)
      .def_readonly("name", &Stretch::name)
      .def_readonly("first", &Stretch::first)
      .def_readonly("count", &Stretch::count)
      .def_readonly("wanted", &Stretch::wanted)
      .def_property_readonly("raw_bytes", &raw_bytes)
      .def(
          "check",
          [](Stretch all, const py::object& source) {
            all.wanted.resize(all.count);
            std::iota(all.wanted.begin(), all.wanted.end(), all.first);
            PythonSource file(source);
            WithoutGil released;
            const ProxyPackets checked(all, file, false);
          },
          "source"_a)
      .def(
          "read",
          [](const Stretch& self, const libav::Library& av, const py::object& source,
             const std::vector<HeldWriter*>& held) {
            for (const HeldWriter* one : held) {
              const pixels::Display& display = one->writer.display();
              if (display.width != self.recipe.width || display.height != self.recipe.height)
                throw py::value_error("the writer expects another size");
            }
            PythonSource file(source);
            const bool remote = source.attr("remote").cast<bool>();
            WithoutGil released;
            self.read(&av, file, remote, writers_of(held));
          },
          "library"_a, "source"_a, "writers"_a);
  m.def("stretches_of", &stretches_of, "recipe"_a, "timeline"_a, "frames"_a);
}

void register_makers(py::module_& m) {
  py::class_<Maker>(m, "Maker")
      .def(
          "add",
          [](Maker& self, uint32_t frame, const Picture& picture) {
            const ByteView bytes(picture.data(), static_cast<size_t>(picture.size()));
            WithoutGil released;
            self.add(frame, bytes);
          },
          "frame"_a, "picture"_a)
      .def(
          "follow",
          [](Maker& self, HeldWriter& held, const Picture& picture) {
            const ByteView bytes(picture.data(), static_cast<size_t>(picture.size()));
            held.writer.written = [&self, bytes](uint32_t frame) { self.add(frame, bytes); };
          },
          "writer"_a, "picture"_a.noconvert(), py::keep_alive<2, 1>(), py::keep_alive<2, 3>());
  py::class_<RawMaker, Maker>(m, "RawMaker")
      .def(py::init<Stretch, const std::filesystem::path&>(), "stretch"_a, "path"_a)
      .def("finish", &RawMaker::finish, without_gil());
  py::class_<ProxyMaker, Maker>(m, "ProxyMaker")
      .def(py::init<const libav::Library&, Stretch, const libav::VideoEncoder::Options&>(), "library"_a,
           "stretch"_a, "options"_a, py::keep_alive<1, 2>())
      .def("finish", [](ProxyMaker& self) {
        Bytes file;
        {
          WithoutGil released;
          file = self.finish();
        }
        return to_python(file);
      });
}

}  // namespace

void register_rendition(py::module_ m) {
  register_timeline(m);
  register_stretches(m);
  register_makers(m);
}

}  // namespace clipfeed
