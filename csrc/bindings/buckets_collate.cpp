// Joins the tensors of a batch with the native copy, where that is all it takes.
#include <algorithm>
#include <stdexcept>

#include "bindings/buckets.h"
#include "bindings/tensors.h"

namespace clipfeed {
namespace {

// Too little for torch to spread over its threads, whatever the dtype.
constexpr std::size_t small_batch_bytes = std::size_t{32} << 10;

// Null if the sample lacks the key. Samples nearly always list their keys alike, so `guess` is tried first.
py::handle value_of(const Sample& sample, py::handle key, std::size_t guess) {
  if (guess < sample.size() && same_key(sample[guess].key, key)) return sample[guess].value;
  for (const Field& field : sample) {
    if (same_key(field.key, key)) return field.value;
  }
  return {};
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
        !same_shape(part, first->array, stack ? 0 : 1) || part.ndim == (stack ? StridedArray::max_ndim : 0)) {
      return {};
    }
    parts.push_back(part);
  }
  return parts;
}

StridedArray joined_layout(const std::vector<StridedArray>& parts, bool stack) {
  StridedArray whole = parts[0];
  if (stack) std::copy_n(parts[0].shape.begin(), whole.ndim++, whole.shape.begin() + 1);
  whole.shape[0] = 0;
  for (const StridedArray& part : parts) whole.shape[0] += stack ? 1 : part.shape[0];
  return whole;
}

py::tuple shape_of(const StridedArray& array) {
  py::tuple shape(array.ndim);
  for (std::size_t i = 0; i < array.ndim; ++i) shape[i] = array.shape[i];
  return shape;
}

py::object join(const Collator& collator, py::handle key, const py::list& tensors, py::handle pin_memory) {
  static const py::handle is_pinned = interned("is_pinned");
  const auto with_torch = [&] { return collator.join_with_torch(key, tensors, pin_memory); };
  const py::object first = tensors[0];
  const auto first_memory = tensor_memory(first);
  if (!first_memory) return with_torch();
  const py::bool_ pin = pin_memory.is_none()
                            ? checked(PyObject_CallMethodNoArgs(first.ptr(), is_pinned.ptr()))
                            : py::reinterpret_borrow<py::object>(pin_memory);

  // Asking each tensor whether it is plain takes longer than torch needs to join small ones.
  if (!pin && static_cast<std::size_t>(first_memory->array.bytes()) * tensors.size() < small_batch_bytes) {
    if (PyObject* joined = PyObject_CallOneArg(collator.torch_join.ptr(), tensors.ptr()))
      return checked(joined);
    forgive_error();  // It comes again below, with the key's name.
  }

  const auto parts = joinable_parts(tensors, collator.stack);
  if (parts.empty()) return with_torch();
  py::object out = collator.empty(shape_of(joined_layout(parts, collator.stack)), first.attr("dtype"),
                                  py::arg("pin_memory") = pin);
  const auto memory = tensor_memory(out);
  if (!memory) return with_torch();  // An empty batch has no memory.
  {
    WithoutGil released;
    join_arrays(memory->array.data, parts);
  }
  return out;
}

}  // namespace

Sample fields_of(py::handle mapping) {
  // A subclass of dict may order or look up its items in its own way.
  auto sample = PyDict_CheckExact(mapping.ptr()) ? py::reinterpret_borrow<py::dict>(mapping) : py::dict();
  if (!sample.is(mapping) && PyDict_Update(sample.ptr(), mapping.ptr()) != 0) throw py::error_already_set();
  Sample fields;
  fields.reserve(sample.size());
  for (const auto [key, value] : sample) {
    fields.push_back({py::reinterpret_borrow<py::object>(key), py::reinterpret_borrow<py::object>(value)});
  }
  return fields;
}

py::dict Collator::collate(std::span<const Sample> samples, py::handle pin_memory) const {
  if (samples.empty()) throw std::invalid_argument("there are no samples to collate");
  // A sample whose keys differ from those of the longest must lack one of them.
  const Sample& longest = *std::max_element(
      samples.begin(), samples.end(), [](const Sample& a, const Sample& b) { return a.size() < b.size(); });
  py::dict batch;
  for (std::size_t place = 0; place < longest.size(); ++place) {
    const py::handle key = longest[place].key;
    py::list values(samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const py::handle value = value_of(samples[i], key, place);
      if (!value) return refuse_key(key);
      PyList_SET_ITEM(values.ptr(), static_cast<py::ssize_t>(i), value.inc_ref().ptr());
    }
    batch[key] = is_tensor(values[0]) ? join(*this, key, values, pin_memory) : py::object(values);
  }
  return batch;
}

void register_bucket_collate(py::module_ m) {
  py::class_<Collator>(m, "Collator")
      .def(py::init<bool, py::object, py::object, py::object, py::object>(), py::arg("stack"),
           py::arg("empty"), py::arg("torch_join"), py::arg("join_with_torch"), py::arg("refuse_key"))
      .def("collate", [](const Collator& self, const py::iterable& dicts, py::handle pin_memory) {
        std::vector<Sample> samples;
        for (py::handle sample : dicts) samples.push_back(fields_of(sample));
        return self.collate(samples, pin_memory);
      });
}

}  // namespace clipfeed
