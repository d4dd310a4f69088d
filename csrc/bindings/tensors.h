// Reads torch's tensors without linking libtorch, through DLPack, whose binary layout is stable.
#pragma once

#include <optional>

#include "bindings/topics.h"
#include "buckets/copy.h"

namespace clipfeed {

struct TensorMemory {
  StridedArray array;
  std::uint8_t kind;  // Signed, float, bfloat and so on. With the item size, it tells dtypes apart.
};

// Whether the object is a torch.Tensor, of any subclass.
bool is_tensor(py::handle object);

// The shape of a dense tensor that is of no subclass, good until Python next runs. It is empty for any
// other object, and where this release of torch has no quick way to tell.
std::span<const std::int64_t> quick_shape(py::handle object);

// The memory of a dense, real CPU tensor that is of no subclass; nothing for any other object.
std::optional<TensorMemory> tensor_memory(py::handle object);

// The same, but only if copying that memory is all that copying the tensor takes.
std::optional<TensorMemory> copyable_memory(py::handle object);

// A string made once, for attribute names on hot paths.
inline py::handle interned(const char* text) { return PyUnicode_InternFromString(text); }

// Takes over the result of a call to Python's C API, or throws the error that it left.
inline py::object checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Clears the pending error, unless it is one that must get through, such as KeyboardInterrupt.
inline void forgive_error() {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
  PyErr_Clear();
}

}  // namespace clipfeed
