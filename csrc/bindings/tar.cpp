#include "bindings/python_source.h"
#include "bindings/topics.h"
#include "tar/index.h"

namespace clipfeed {
namespace {

py::tuple list_members(const py::object& source, uint64_t cheap_gap) {
  PythonSource bytes(source);
  tar::Listing listing;
  {
    WithoutGil released;
    listing = tar::list_members(bytes, cheap_gap);
  }
  py::list members;
  for (const tar::Member& member : listing.members) {
    members.append(py::make_tuple(py::bytes(member.name), member.offset, member.size));
  }
  return py::make_tuple(members, listing.truncated);
}

}  // namespace

void register_tar(py::module_ m) {
  m.def("list_members", &list_members, py::arg("source"), py::arg("cheap_gap"));
}

}  // namespace clipfeed
