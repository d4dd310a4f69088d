// Turns a list of sample dicts into one dict: tensors joined, anything else listed.
#include <vector>

#include "bindings/buckets.h"
#include "bindings/tensors.h"
#include "buckets/pool.h"

namespace clipfeed {
namespace {

// Every sample's value for `key`; nothing if one lacks it.
std::optional<py::list> column(const py::list& samples, py::handle key) {
  py::list values(samples.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const py::handle value = PyDict_GetItem(samples[i].ptr(), key.ptr());
    if (!value) return std::nullopt;
    values[i] = value;
  }
  return values;
}

// The tensors' memory, if they are alike and the kernel can join them; otherwise empty.
std::vector<StridedArray> joinable_parts(const py::list& tensors, bool stack) {
  std::vector<StridedArray> parts;
  parts.reserve(tensors.size());
  std::optional<TensorMemory> first;
  for (py::handle tensor : tensors) {
    const auto memory = copyable_memory(tensor);
    if (!memory) return {};
    if (!first) first = memory;
    const StridedArray& part = memory->array;
    if (memory->kind != first->kind || part.item_bytes != first->array.item_bytes ||
        !same_shape(part, first->array, stack ? 0 : 1) || part.rank == (stack ? StridedArray::kMaxRank : 0)) {
      return {};
    }
    parts.push_back(part);
  }
  return parts;
}

StridedArray joined_layout(const std::vector<StridedArray>& parts, bool stack) {
  StridedArray whole = parts[0];
  if (stack) std::copy_n(parts[0].shape.begin(), whole.rank++, whole.shape.begin() + 1);
  whole.shape[0] = 0;
  for (const StridedArray& part : parts) whole.shape[0] += stack ? 1 : part.shape[0];
  return whole;
}

struct Collator {
  bool stack;
  py::object empty, join_with_torch;

  // None if the samples' keys differ.
  py::object collate(const py::list& samples, py::handle pin_memory) const {
    if (samples.empty()) throw py::value_error("there are no samples to collate");
    const py::dict first = samples[0];
    for (py::handle sample : samples) {
      if (!PyDict_Check(sample.ptr())) throw py::type_error("every sample must be a dict");
      if (PyDict_Size(sample.ptr()) != PyDict_Size(first.ptr())) return py::none();
    }
    py::dict batch;
    for (const auto item : first) {
      const auto key = py::reinterpret_borrow<py::object>(item.first);
      const auto values = column(samples, key);
      if (!values) return py::none();
      batch[key] = is_tensor((*values)[0]) ? join(key, *values, pin_memory) : py::object(*values);
    }
    return batch;
  }

  py::object join(py::handle key, const py::list& tensors, py::handle pin_memory) const {
    static const py::handle is_pinned = interned("is_pinned");
    const auto parts = joinable_parts(tensors, stack);
    if (parts.empty()) return join_with_torch(key, tensors, pin_memory);
    const py::object first = tensors[0];
    const py::bool_ pin = pin_memory.is_none()
                              ? checked(PyObject_CallMethodNoArgs(first.ptr(), is_pinned.ptr()))
                              : py::reinterpret_borrow<py::object>(pin_memory);
    const py::object out = allocate(first, joined_layout(parts, stack), pin);
    const auto memory = tensor_memory(out);
    if (!memory) return join_with_torch(key, tensors, pin_memory);  // As when torch is tracing.
    {
      py::gil_scoped_release unlocked;
      join_arrays(memory->array.data, parts);
    }
    return out;
  }

  py::object allocate(py::handle like, const StridedArray& layout, bool pin) const {
    static const py::handle new_empty = interned("new_empty");
    py::tuple shape(layout.rank);
    for (std::size_t i = 0; i < layout.rank; ++i) shape[i] = layout.shape[i];
    if (pin || static_cast<std::size_t>(layout.bytes()) >= kSmallestPooledBytes) {
      return empty(shape, like.attr("dtype"), py::arg("pin_memory") = pin);
    }
    // For a small batch, going through `empty` would cost more than the copy.
    return checked(PyObject_Call(like.attr(new_empty).ptr(), shape.ptr(), nullptr));
  }
};

}  // namespace

void register_bucket_collate(py::module_ m) {
  py::class_<Collator>(m, "Collator")
      .def(py::init<bool, py::object, py::object>(), py::arg("stack"), py::arg("empty"),
           py::arg("join_with_torch"))
      .def("collate", &Collator::collate);
}

}  // namespace clipfeed
