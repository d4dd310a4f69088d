#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/topics.h"
#include "platform/isa.h"

namespace clipfeed {

void register_cpu(py::module_ m) {
  py::native_enum<Isa>(m, "Isa", "enum.Enum")
      .value("portable", Isa::portable)
      .value("avx2", Isa::avx2)
      .value("neon", Isa::neon)
      .finalize();
  m.def("supported_isas", &supported_isas);
  m.def("set_active_isa", &set_active_isa, py::arg("isa"));
}

}  // namespace clipfeed
