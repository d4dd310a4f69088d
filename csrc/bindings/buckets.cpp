#include "bindings/buckets.h"

#include "bindings/tensors.h"
#include "buckets/pool.h"

namespace clipfeed {
namespace {

constexpr std::size_t idle_limit = std::size_t{1} << 30;

// Used only under the GIL, which os.fork holds too. Never destroyed: tensors may outlive this module.
BufferPool& pool() {
  static auto* const instance = new BufferPool(idle_limit);
  return *instance;
}

// A tensor's storage holds the only reference to its lease, so the block returns when the storage dies.
class Lease {
 public:
  explicit Lease(std::size_t bytes) : block_(pool().take(bytes)), bytes_(bytes) {}
  ~Lease() { pool().give_back(std::move(block_)); }

  py::buffer_info buffer() const {
    return {reinterpret_cast<std::uint8_t*>(block_.memory.get()), static_cast<py::ssize_t>(bytes_)};
  }

 private:
  BufferPool::Block block_;
  std::size_t bytes_;
};

bool try_copy(py::handle out, py::handle source) {
  const auto to = copyable_memory(out), from = copyable_memory(source);
  if (!to || !from || to->kind != from->kind || !can_copy(to->array, from->array)) return false;
  WithoutGil released;
  copy_array(to->array, from->array);
  return true;
}

}  // namespace

void register_buckets(py::module_ m) {
  m.attr("SMALLEST_POOLED_BYTES") = smallest_pooled_bytes;
  m.attr("IDLE_LIMIT") = idle_limit;
  py::class_<Lease>(m, "Lease", py::buffer_protocol())
      .def(py::init<std::size_t>(), py::arg("nbytes"))
      .def_buffer(&Lease::buffer);
  m.def("idle_bytes", [] { return pool().idle_bytes(); });
  m.def("try_copy", &try_copy, py::arg("out"), py::arg("source"));
  register_bucket_collate(m);
  register_bucket_queue(m);
}

}  // namespace clipfeed
