#include <pybind11/numpy.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "bindings/topics.h"
#include "cache/checksum.h"
#include "cache/entry.h"

namespace clipfeed {
namespace {

using Array = py::array_t<uint8_t, py::array::c_style>;
using Slots = std::vector<std::pair<Array, size_t>>;
using Wanted = std::tuple<std::filesystem::path, uint64_t, uint64_t, uint64_t, Slots>;

uint64_t checksum(const std::vector<Array>& parts, uint64_t seed) {
  std::vector<ByteView> views;
  for (const Array& part : parts) views.emplace_back(part.data(), static_cast<size_t>(part.size()));
  WithoutGil released;
  for (const ByteView view : views) seed = cache::checksum(view, seed);
  return seed;
}

std::vector<bool> read_entries(std::vector<Wanted> wanted) {
  std::vector<cache::Entry> entries;
  for (auto& [path, offset, seed, sum, slots] : wanted) {
    entries.push_back({path, offset, seed, sum, {}});
    for (auto& [array, stored] : slots) {
      entries.back().slots.push_back({{array.mutable_data(), static_cast<size_t>(array.size())}, stored});
    }
  }
  std::vector<bool> sound;
  WithoutGil released;
  for (const cache::Entry& entry : entries) sound.push_back(cache::read(entry));
  return sound;
}

}  // namespace

void register_cache(py::module_ m) {
  m.def("checksum", &checksum, py::arg("parts"), py::arg("seed"));
  m.def("read", &read_entries, py::arg("entries"));
}

}  // namespace clipfeed
