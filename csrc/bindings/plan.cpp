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

// A dataset's bucket for each sample; each bucket's batch size, cost and windows; its visits; its tiles; its
// order; and for packs, each sample's cost and tokens.
using Given = std::tuple<Array<int32_t>, std::vector<std::tuple<uint32_t, double, uint32_t>>, uint64_t,
                         Array<int32_t>, Order, Array<int32_t>, Array<int32_t>>;

Epoch make_epoch(const std::vector<Given>& given, const Options& options,
                 const std::vector<Segment>& finished, std::optional<uint32_t> ranks, const Seen* earlier) {
  std::vector<Dataset> datasets;
  for (const auto& [bucket_of, buckets, visits, tiles, order, costs, tokens] : given) {
    datasets.push_back({span_of(bucket_of), {}, visits, span_of(tiles), span_of(costs), span_of(tokens)});
    for (const auto& [batch_size, cost, windows] : buckets)
      datasets.back().buckets.push_back({batch_size, cost, windows, order});
  }
  WithoutGil released;
  return {datasets, options, finished, ranks, earlier};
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

py::list batch(const Epoch& epoch, size_t step, uint32_t rank) {
  py::list clips;
  for (const Clip& clip : epoch.clips(step, rank))
    clips.append(py::make_tuple(clip.bucket, clip.sample, clip.window, clip.repeat));
  return clips;
}

// For each step and rank: its pack's cost, and the sum of the squares of its clips' tokens.
Array<double> loads(const Epoch& epoch) {
  Array<double> table(std::vector<size_t>{epoch.steps(), epoch.ranks(), 2});
  double* out = table.mutable_data();
  for (size_t step = 0; step < epoch.steps(); ++step) {
    for (uint32_t rank = 0; rank < epoch.ranks(); ++rank) {
      const Load load = epoch.load(step, rank);
      for (const double value : {load.cost, load.attention}) *out++ = value;
    }
  }
  return table;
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
      .value("spread", Start::spread)
      .finalize();
  m.attr("TIME_SLACK") = time_slack;
  m.attr("RANGE_SLACK") = range_slack;
  py::register_exception<TooFewFrames>(m, "TooFewFrames");
  py::class_<WindowRule>(m, "WindowRule")
      .def(py::init([](uint32_t length, double fps, Start start, uint32_t strata, uint32_t stratum,
                       double chance, uint32_t stride, bool even,
                       const std::tuple<double, double, bool, double>& extent, uint32_t hop, bool pads) {
             const auto [from, end, in_frames, until] = extent;
             return WindowRule{
                 length, fps, start, strata, stratum, chance, stride, even, {from, end, in_frames, until},
                 hop,    pads};
           }),
           "length"_a, "fps"_a, "start"_a, "strata"_a, "stratum"_a, "chance"_a, "stride"_a, "even"_a,
           "extent"_a, "hop"_a = 1, "pads"_a = false)
      .def(
          "real_frames",
          [](const WindowRule& self, const Array<double>& times) { return self.real_frames(span_of(times)); },
          "times"_a)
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
  py::class_<Options>(m, "Options")
      .def(py::init<uint64_t, uint64_t, bool, bool, LastBatch, uint32_t, uint64_t, uint64_t, bool>(),
           "seed"_a, "epoch"_a, "shuffle"_a, "sync_buckets"_a, "last_batch"_a, "budget"_a, "draws"_a,
           "steps"_a, "is_trial"_a);
  py::class_<Seen>(m, "Seen");
  py::class_<Epoch>(m, "Epoch")
      .def(py::init(&make_epoch), "datasets"_a, "options"_a, "finished"_a, "ranks"_a, "earlier"_a)
      .def("seen", &Epoch::seen)
      .def_property_readonly("steps", &Epoch::steps)
      .def_property_readonly("clips", &Epoch::total_clips)
      .def("batch", &batch, "step"_a, "rank"_a)
      .def("loads", &loads)
      .def("clips_by_bucket", &Epoch::clips_by_bucket)
      .def("group", &Epoch::group, "step"_a)
      .def("stand_ins", &Epoch::stand_ins, "step"_a, "rank"_a, "slot"_a, "count"_a)
      .def("full_steps", &Epoch::full_steps)
      .def("overview", &overview, "only_listed"_a = false);
}

}  // namespace clipfeed
