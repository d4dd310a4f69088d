#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "bindings/topics.h"
#include "decord/reader.h"

namespace clipfeed {
namespace {

using namespace decord;

py::capsule capsule_of(Reader& reader, uint32_t display_index) {
  dlpack::ManagedTensor* shared;
  {
    WithoutGil released;
    shared = reader.share(display_index);
  }
  // Whoever takes the tensor renames the capsule, and then owes the release.
  return py::capsule(
      shared, "dltensor", +[](PyObject* capsule) {
        if (!PyCapsule_IsValid(capsule, "dltensor")) return;
        auto* untaken = static_cast<dlpack::ManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
        untaken->release(untaken);
      });
}

}  // namespace

void register_decord(py::module_ m) {
  using namespace py::literals;
  const py::handle error = py::register_exception<Error>(m, "Error");
  py::register_exception<Doubt>(m, "Doubt", error);
  m.def("listen_to", &listen_to, "avutil"_a);
  py::class_<Library>(m, "Library").def(py::init<AddressOf>(), "address_of"_a);
  py::class_<Reader>(m, "Reader")
      .def(py::init([](const Library& library, mp4::SliceFile& file, std::optional<int> gpu) {
             WithoutGil released;
             return std::make_unique<Reader>(library, file, gpu);
           }),
           "library"_a, "file"_a, "gpu"_a, py::keep_alive<1, 2>())
      .def("dlpack", &capsule_of, "display_index"_a)
      .def("finish", &Reader::finish, without_gil())
      .def("close", &Reader::close, without_gil());
}

}  // namespace clipfeed
