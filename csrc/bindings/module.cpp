#include "bindings/topics.h"

PYBIND11_MODULE(_native, m) {
  using namespace clipfeed;
  register_cpu(m.def_submodule("cpu"));
  register_tokens(m.def_submodule("tokens"));
}
