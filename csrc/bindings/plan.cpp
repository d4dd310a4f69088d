#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "bindings/topics.h"
#include "plan/assign.h"
#include "plan/epoch.h"
#include "plan/keys.h"
#include "plan/window.h"

namespace clipfeed {
namespace {

using namespace plan;
using namespace py::literals;

template <class Item>
using Array = py::array_t<Item, py::array::c_style | py::array::forcecast>;

template <class Item>
std::span<const Item> span_of(const Array<Item>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

Array<int32_t> assign(const Array<int32_t>& width, const Array<int32_t>& height, const Array<int32_t>& frames,
                      const Array<double>& aspect, const decltype(Grid::sizes)& sizes,
                      const std::vector<int32_t>& lengths, const std::vector<double>& weights, bool upscale,
                      uint64_t seed, uint64_t epoch) {
  Array<int32_t> buckets(width.size());
  const Shapes shapes{span_of(width), span_of(height), span_of(frames), span_of(aspect)};
  const std::span out(buckets.mutable_data(), shapes.width.size());
  {
    WithoutGil released;
    assign_buckets(shapes, {sizes, lengths, weights, upscale}, seed, epoch, out);
  }
  return buckets;
}

// A dataset's bucket for each sample; each bucket's batch size, cost and windows; its visits; its tiles; and
// its order.
using Given = std::tuple<Array<int32_t>, std::vector<std::tuple<uint32_t, double, uint32_t>>, uint64_t,
                         std::optional<Array<int32_t>>, Order>;

Epoch make_epoch(const std::vector<Given>& given, uint64_t seed, uint64_t epoch, bool shuffle,
                 bool sync_buckets, LastBatch last_batch, const std::vector<Segment>& finished,
                 uint32_t ranks) {
  std::vector<Dataset> datasets;
  for (const auto& [bucket_of, buckets, visits, tiles, order] : given) {
    datasets.push_back(
        {span_of(bucket_of), {}, visits, tiles ? span_of(*tiles) : std::span<const int32_t>()});
    for (const auto& [batch_size, cost, windows] : buckets)
      datasets.back().buckets.push_back({batch_size, cost, windows, order});
  }
  WithoutGil released;
  return {datasets, {seed, epoch, shuffle, sync_buckets, last_batch}, finished, ranks};
}

Array<uint64_t> hash_file_keys(const Array<uint8_t>& letters, const Array<int64_t>& lengths, uint64_t seed) {
  Array<uint64_t> hashes(lengths.size());
  std::string_view rest(reinterpret_cast<const char*>(letters.data()), static_cast<size_t>(letters.size()));
  uint64_t* out = hashes.mutable_data();
  for (const int64_t length : span_of(lengths)) {
    *out++ = hash_file_key(rest.substr(0, static_cast<size_t>(length)), seed);
    rest = rest.substr(static_cast<size_t>(length));
  }
  return hashes;
}

py::tuple batch(const Epoch& epoch, size_t step, uint32_t rank) {
  py::list clips;
  for (const Clip& clip : epoch.clips(step, rank))
    clips.append(py::make_tuple(clip.sample, clip.window, clip.repeat));
  return py::make_tuple(epoch.batch(step, rank).bucket, clips);
}

// For each step and rank: the bucket, the batch's size, and how many of its clips are no repeats.
Array<uint32_t> overview(const Epoch& epoch, bool only_listed) {
  const auto listed = only_listed ? epoch.listed_steps() : std::vector<size_t>();
  const size_t rows = only_listed ? listed.size() : epoch.steps();
  Array<uint32_t> table(std::vector<size_t>{rows, epoch.ranks(), 3});
  uint32_t* out = table.mutable_data();
  for (size_t row = 0; row < rows; ++row) {
    for (uint32_t rank = 0; rank < epoch.ranks(); ++rank) {
      const Batch batch = epoch.batch(only_listed ? listed[row] : row, rank);
      for (const uint32_t value : {batch.bucket, epoch.size(batch), batch.count}) *out++ = value;
    }
  }
  return table;
}

}  // namespace

void register_plan(py::module_ m) {
  py::native_enum<Start>(m, "Start", "enum.Enum")
      .value("random", Start::random)
      .value("head", Start::head)
      .value("center", Start::center)
      .value("keyframe", Start::keyframe)
      .value("tile", Start::tile)
      .value("every", Start::every)
      .finalize();
  m.attr("TIME_SLACK") = time_slack;
  m.attr("RANGE_SLACK") = range_slack;
  py::register_exception<TooFewFrames>(m, "TooFewFrames");
  py::class_<WindowRule>(m, "WindowRule")
      .def(py::init([](uint32_t length, double fps, Start start, uint32_t strata, uint32_t stratum,
                       double chance, uint32_t stride, bool even,
                       const std::tuple<double, double, bool, double>& extent, uint32_t hop) {
             const auto [from, end, in_frames, until] = extent;
             return WindowRule{
                 length, fps, start, strata, stratum, chance, stride, even, {from, end, in_frames, until},
                 hop};
           }),
           "length"_a, "fps"_a, "start"_a, "strata"_a, "stratum"_a, "chance"_a, "stride"_a, "even"_a,
           "extent"_a, "hop"_a = 1)
      .def(
          "choose",
          [](const WindowRule& self, const Array<double>& times, const std::vector<uint32_t>& keyframes) {
            return self.choose(span_of(times), keyframes);
          },
          "times"_a, "keyframes"_a);
  m.def("hash_file_keys", &hash_file_keys, "letters"_a, "lengths"_a, "seed"_a);
  m.attr("TOO_SHORT") = too_short;
  m.attr("TOO_SMALL") = too_small;
  m.def("assign_buckets", &assign, "width"_a, "height"_a, "frames"_a, "aspect"_a, "sizes"_a, "lengths"_a,
        "weights"_a, "upscale"_a, "seed"_a, "epoch"_a);
  py::native_enum<LastBatch>(m, "LastBatch", "enum.Enum")
      .value("keep", LastBatch::keep)
      .value("pad", LastBatch::pad)
      .value("drop", LastBatch::drop)
      .finalize();
  py::native_enum<Order>(m, "Order", "enum.Enum")
      .value("visits", Order::visits)
      .value("tiles", Order::tiles)
      .value("singly", Order::singly)
      .finalize();
  py::class_<Epoch>(m, "Epoch")
      .def(py::init(&make_epoch), "datasets"_a, "seed"_a, "epoch"_a, "shuffle"_a, "sync_buckets"_a,
           "last_batch"_a, "finished"_a, "ranks"_a)
      .def_property_readonly("steps", &Epoch::steps)
      .def_property_readonly("clips", &Epoch::total_clips)
      .def("batch", &batch, "step"_a, "rank"_a)
      .def("group", &Epoch::group, "step"_a)
      .def("stand_ins", &Epoch::stand_ins, "step"_a, "rank"_a, "slot"_a, "count"_a)
      .def("full_steps", &Epoch::full_steps)
      .def("overview", &overview, "only_listed"_a = false);
}

}  // namespace clipfeed
