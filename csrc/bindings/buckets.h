// What the files of the `buckets` submodule share.
#pragma once

#include <span>
#include <vector>

#include "bindings/topics.h"

namespace clipfeed {

// Python's allocator, which is quicker than the system's for small blocks. It needs the GIL.
template <class T>
struct PythonAllocator {
  using value_type = T;
  PythonAllocator() = default;
  template <class Other>
  PythonAllocator(const PythonAllocator<Other>&) {}
  T* allocate(std::size_t count) {
    if (void* memory = PyMem_Malloc(count * sizeof(T))) return static_cast<T*>(memory);
    throw std::bad_alloc();
  }
  void deallocate(T* memory, std::size_t) { PyMem_Free(memory); }
  bool operator==(const PythonAllocator&) const = default;
};

// A sample's items, copied out of its dict, which the dataset may reuse. It is much cheaper to make,
// search and free than another dict, and the garbage collector does not have to visit it.
struct Field {
  py::object key, value;
};
using Sample = std::vector<Field, PythonAllocator<Field>>;

Sample fields_of(py::handle mapping);

inline bool same_key(py::handle a, py::handle b) { return a.is(b) || a.equal(b); }

// Turns samples into one dict: tensors stacked or concatenated, anything else listed. The callables are
// described in the stub.
struct Collator {
  bool stack;
  py::object empty, torch_join, join_with_torch, refuse_key;

  py::dict collate(std::span<const Sample> samples, py::handle pin_memory) const;
};

void register_bucket_collate(py::module_ m);
void register_bucket_queue(py::module_ m);

}  // namespace clipfeed
