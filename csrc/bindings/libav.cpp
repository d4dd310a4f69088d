#include <pybind11/functional.h>

#include "bindings/topics.h"
#include "libav/library.h"
#include "platform/forks.h"

namespace clipfeed {

void register_libav(py::module_ m) {
  using namespace py::literals;
  py::register_exception<libav::UnknownRelease>(m, "UnknownRelease");
  py::register_exception<libav::NoMemory>(m, "NoMemory", PyExc_MemoryError);
  py::class_<libav::Library>(m, "Library")
      .def(py::init<std::function<uintptr_t(const char*)>>(), "address_of"_a)
      .def_property_readonly("has_x264",
                             [](const libav::Library& av) { return av.find_encoder("libx264") != nullptr; });
  m.def("before_fork", &before_fork, without_gil());
  m.def("after_fork", &after_fork, "in_child"_a);
}

}  // namespace clipfeed
