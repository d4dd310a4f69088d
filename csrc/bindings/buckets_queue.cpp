// Sorts sample dicts into a BucketQueue by the shape of their video, and draws batches from it.
#include <pybind11/stl.h>

#include <unordered_map>

#include "bindings/buckets.h"
#include "bindings/tensors.h"
#include "buckets/queue.h"
#include "platform/prefetch.h"

namespace clipfeed {
namespace {

// The video's extent along one or two axes.
using Key = std::array<std::int64_t, 2>;

struct KeyHash {
  std::size_t operator()(const Key& key) const noexcept {
    return static_cast<std::size_t>(key[0]) * 65599 + static_cast<std::size_t>(key[1]);
  }
};

Key key_of(py::handle video, const std::vector<int>& axes) {
  Key key{};
  auto shape = quick_shape(video);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<std::size_t>(axes[i] < 0 ? axes[i] + std::ssize(shape) : axes[i]);
    if (axis >= shape.size()) shape = {};
    key.at(i) =
        shape.empty() ? py::int_(video.attr("shape")[py::int_(axes[i])]).cast<std::int64_t>() : shape[axis];
  }
  return key;
}

// Moves the video to the front, where batches have it. False if there is none.
bool lead_with_video(Sample& sample) {
  static const py::handle key = interned("video");
  const auto video =
      std::find_if(sample.begin(), sample.end(), [](const Field& field) { return same_key(field.key, key); });
  if (video == sample.end()) return false;
  std::rotate(sample.begin(), video, video + 1);
  return true;
}

// Small samples cost little but their cache misses. In a loop as short as this one, those overlap.
void prefetch_items(const py::list& samples) {
  for (py::handle sample : samples) {
    Py_ssize_t position = 0;
    for (PyObject* value; PyDict_Next(sample.ptr(), &position, nullptr, &value);) prefetch(value);
  }
}

py::list as_dicts(const std::vector<Sample>& samples) {
  py::list dicts;
  for (const Sample& sample : samples) {
    py::dict items;
    for (const Field& field : sample) items[field.key] = field.value;
    dicts.append(items);
  }
  return dicts;
}

std::unordered_map<Key, std::size_t, KeyHash> numbered(const std::vector<std::vector<std::int64_t>>& keys) {
  std::unordered_map<Key, std::size_t, KeyHash> indices;
  for (const auto& extents : keys) {
    indices.try_emplace(Key{extents.at(0), extents.size() > 1 ? extents[1] : 0}, indices.size());
  }
  return indices;
}

struct SampleQueue {
  SampleQueue(const std::vector<std::vector<std::int64_t>>& keys, std::vector<int> key_axes,
              std::size_t batch_size, py::object generator, Collator joiner, py::object on_drop)
      : indices(numbered(keys)),
        axes(std::move(key_axes)),
        queue(indices.size(), batch_size),
        random(std::move(generator)),
        collator(std::move(joiner)),
        drop(std::move(on_drop)) {}

  py::object next_batch(const py::iterator& inner_batches) {
    while (queue.full_buckets() == 0) {
      PyObject* inner_batch = PyIter_Next(inner_batches.ptr());
      if (!inner_batch && !PyErr_Occurred()) return py::none();
      put(checked(inner_batch));
    }
    return collator.collate(pop_random(), py::none());
  }

  py::object next_leftovers() {
    if (queue.waiting() == 0) return py::none();
    return collator.collate(queue.pop_leftovers(), py::none());
  }

  py::object take() {
    if (queue.full_buckets() == 0) return py::none();
    return as_dicts(pop_random());
  }

  py::list contents() const {
    py::list lists;
    for (std::size_t index = 0; index < indices.size(); ++index) {
      const auto& samples = queue.bucket(index);
      // Copied first: making a dict may run a finaliser, and with it a thread that changes the bucket.
      lists.append(as_dicts(std::vector<Sample>(samples.begin(), samples.end())));
    }
    return lists;
  }

  void put(py::handle inner_batch) {
    const py::list samples = checked(PySequence_List(inner_batch.ptr()));
    prefetch_items(samples);
    std::vector<py::handle> refused;
    for (py::handle sample : samples) {
      if (!accept(sample)) refused.push_back(sample);
    }
    if (!refused.empty()) drop(refused, inner_batch);
  }

  bool accept(py::handle mapping) try {
    Sample sample = fields_of(mapping);
    if (!lead_with_video(sample)) return false;
    const auto index = indices.find(key_of(sample[0].value, axes));
    if (index == indices.end()) return false;
    queue.push(index->second, std::move(sample));
    ++accepted;
    return true;
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    return false;
  }

  // One draw even from a single full bucket: callers rely on the state that it leaves in the generator.
  std::vector<Sample> pop_random() {
    static const py::handle choice = interned("choice");
    py::tuple numbers(queue.full_buckets());
    for (std::size_t number = 0; number < numbers.size(); ++number) numbers[number] = number;
    const py::object number = checked(PyObject_CallMethodOneArg(random.ptr(), choice.ptr(), numbers.ptr()));
    return queue.pop_full(number.cast<std::size_t>());
  }

  std::unordered_map<Key, std::size_t, KeyHash> indices;
  std::vector<int> axes;
  BucketQueue<Sample> queue;
  py::object random;
  Collator collator;
  py::object drop;
  std::size_t accepted = 0;
};

}  // namespace

void register_bucket_queue(py::module_ m) {
  py::class_<SampleQueue>(m, "Queue")
      .def(py::init<const std::vector<std::vector<std::int64_t>>&, std::vector<int>, std::size_t, py::object,
                    Collator, py::object>(),
           py::arg("keys"), py::arg("axes"), py::arg("batch_size"), py::arg("random"), py::arg("collator"),
           py::arg("drop"))
      .def("next_batch", &SampleQueue::next_batch)
      .def("next_leftovers", &SampleQueue::next_leftovers)
      .def("take", &SampleQueue::take)
      .def("contents", &SampleQueue::contents)
      .def_readonly("accepted", &SampleQueue::accepted)
      .def_property_readonly("waiting", [](const SampleQueue& self) { return self.queue.waiting(); })
      .def_property(
          "batch_size", [](const SampleQueue& self) { return self.queue.batch_size(); },
          [](SampleQueue& self, std::size_t size) { self.queue.set_batch_size(size); });
}

}  // namespace clipfeed
