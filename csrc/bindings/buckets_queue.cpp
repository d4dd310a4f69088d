// Sorts sample dicts into a BucketQueue by the shape of their video.
#include <pybind11/stl.h>

#include "bindings/buckets.h"
#include "bindings/tensors.h"
#include "buckets/queue.h"

namespace clipfeed {
namespace {

py::handle video_key() {
  static const py::handle key = interned("video");
  return key;
}

// video.shape[axis]
py::object extent(py::handle video, const std::optional<TensorMemory>& memory, int axis) {
  if (memory) {
    const auto rank = static_cast<int>(memory->array.rank);
    if (-rank <= axis && axis < rank) return py::int_(memory->array.shape[axis < 0 ? axis + rank : axis]);
  }
  return video.attr("shape")[py::int_(axis)];
}

// A copy with the video first. Datasets may reuse their dicts while the sample waits.
py::object snapshot(py::handle sample, py::handle video) {
  py::dict copy;
  if (PyDict_SetItem(copy.ptr(), video_key().ptr(), video.ptr()) || PyDict_Update(copy.ptr(), sample.ptr())) {
    throw py::error_already_set();
  }
  return copy;
}

class SampleQueue {
 public:
  SampleQueue(const py::iterable& keys, std::vector<int> axes, std::size_t batch_size)
      : indices_(number(keys)), axes_(std::move(axes)), queue_(indices_.size(), batch_size) {}

  // Returns the samples that fit no bucket.
  py::list put(py::handle samples) {
    py::list refused;
    for (py::handle sample : samples) {
      if (!accept(sample)) refused.append(sample);
    }
    return refused;
  }

  py::object take(py::handle choice) {
    const std::size_t count = queue_.full_buckets();
    if (count == 0) return py::none();
    py::tuple ranks(count);
    for (std::size_t rank = 0; rank < count; ++rank) ranks[rank] = rank;
    const py::object chosen = checked(PyObject_CallOneArg(choice.ptr(), ranks.ptr()));
    return py::cast(queue_.pop_full(chosen.cast<std::size_t>()));
  }

  py::dict contents() const {
    py::dict lists;
    for (const auto [key, index] : indices_) {
      // Copied first: making the list may run a finaliser, and with it another thread.
      lists[key] = std::deque(queue_.bucket(index.cast<std::size_t>()));
    }
    return lists;
  }

  std::size_t accepted() const { return accepted_; }
  BucketQueue<py::object>& queue() { return queue_; }

 private:
  static py::dict number(const py::iterable& keys) {
    py::dict indices;
    for (py::handle key : keys) indices.attr("setdefault")(key, indices.size());
    return indices;
  }

  // One axis gives a number, and several a tuple.
  py::object key_of(py::handle video) const {
    const auto memory = tensor_memory(video);
    if (axes_.size() == 1) return extent(video, memory, axes_[0]);
    py::tuple key(axes_.size());
    for (std::size_t i = 0; i < axes_.size(); ++i) key[i] = extent(video, memory, axes_[i]);
    return key;
  }

  bool accept(py::handle sample) try {
    const py::object video = sample[video_key()];
    const py::handle index = PyDict_GetItem(indices_.ptr(), key_of(video).ptr());
    if (!index) return false;
    queue_.push(index.cast<std::size_t>(), snapshot(sample, video));
    ++accepted_;
    return true;
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    return false;
  }

  py::dict indices_;
  std::vector<int> axes_;
  BucketQueue<py::object> queue_;
  std::size_t accepted_ = 0;
};

}  // namespace

void register_bucket_queue(py::module_ m) {
  py::class_<SampleQueue>(m, "Queue")
      .def(py::init<const py::iterable&, std::vector<int>, std::size_t>(), py::arg("keys"), py::arg("axes"),
           py::arg("batch_size"))
      .def("put", &SampleQueue::put)
      .def("take", &SampleQueue::take)
      .def("take_leftovers", [](SampleQueue& self) { return self.queue().pop_leftovers(); })
      .def("contents", &SampleQueue::contents)
      .def_property_readonly("accepted", &SampleQueue::accepted)
      .def_property_readonly("waiting", [](SampleQueue& self) { return self.queue().waiting(); })
      .def_property(
          "batch_size", [](SampleQueue& self) { return self.queue().batch_size(); },
          [](SampleQueue& self, std::size_t size) { self.queue().set_batch_size(size); });
}

}  // namespace clipfeed
