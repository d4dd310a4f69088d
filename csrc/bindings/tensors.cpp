#include "bindings/tensors.h"

#include <pybind11/gil_safe_call_once.h>

#include <bit>

#include "io/dlpack.h"

namespace clipfeed {
namespace {

// DLPack's version 1 interface for looking at a Python tensor from C.
struct DlExchange {
  std::uint32_t major_version, minor_version;
  void *older_version, *allocate, *export_owned, *import_owned;
  int (*describe)(void* object, dlpack::Tensor* out);
};

struct Torch {
  py::object tensor_type, to_dlpack;
  const DlExchange* exchange = nullptr;  // Only recent releases have it. It spares a call into Python.
};

const Torch& torch() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<Torch> once;
  // The GIL guards this pointer, which is quicker to follow than pybind11's per-interpreter storage.
  static const Torch* loaded = nullptr;
  if (loaded) return *loaded;
  once.call_once_and_store_result([] {
    Torch found{py::module_::import("torch").attr("Tensor"),
                py::module_::import("torch.utils.dlpack").attr("to_dlpack")};
    const py::object capsule = py::getattr(found.tensor_type, "__dlpack_c_exchange_api__", py::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) {
      const auto* exchange = capsule.cast<py::capsule>().get_pointer<const DlExchange>();
      if (exchange->major_version == 1 && exchange->describe) found.exchange = exchange;
    }
    return found;
  });
  return *(loaded = &once.get_stored());
}

std::optional<TensorMemory> memory_of(const dlpack::Tensor& tensor) {
  const auto ndim = static_cast<std::size_t>(tensor.ndim);
  const bool whole_bytes = tensor.lanes == 1 && tensor.bits >= 8 && std::has_single_bit(tensor.bits);
  // A complex tensor may be conjugated lazily, which its memory does not show.
  if (tensor.device_type != dlpack::cpu || !tensor.data || ndim > StridedArray::max_ndim || !whole_bytes ||
      tensor.bits > 64 || tensor.kind == dlpack::complex_kind || (ndim && !tensor.strides)) {
    return std::nullopt;
  }
  TensorMemory memory{{tensor.data + tensor.byte_offset, tensor.bits / 8, ndim}, tensor.kind};
  for (std::size_t i = 0; i < ndim; ++i) {
    memory.array.shape[i] = tensor.shape[i];
    memory.array.strides[i] = tensor.strides[i] * memory.array.item_bytes;
  }
  return memory;
}

}  // namespace

bool is_tensor(py::handle object) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch().tensor_type.ptr()));
}

std::span<const std::int64_t> quick_shape(py::handle object) {
  const Torch& api = torch();
  if (!api.exchange || !py::type::handle_of(object).is(api.tensor_type)) return {};
  dlpack::Tensor tensor;
  if (api.exchange->describe(object.ptr(), &tensor) == 0)
    return {tensor.shape, static_cast<std::size_t>(tensor.ndim)};
  forgive_error();
  return {};
}

std::optional<TensorMemory> tensor_memory(py::handle object) {
  const Torch& api = torch();
  if (!py::type::handle_of(object).is(api.tensor_type)) return std::nullopt;
  if (api.exchange) {
    dlpack::Tensor tensor;
    if (api.exchange->describe(object.ptr(), &tensor) == 0) return memory_of(tensor);
  } else if (PyObject* exported = PyObject_CallOneArg(api.to_dlpack.ptr(), object.ptr())) {
    return memory_of(*py::reinterpret_steal<py::capsule>(exported).get_pointer<dlpack::Tensor>());
  }
  forgive_error();  // Sparse, quantised and nested tensors have no such description.
  return std::nullopt;
}

std::optional<TensorMemory> copyable_memory(py::handle object) {
  static const py::handle requires_grad = interned("requires_grad"), is_neg = interned("is_neg");
  auto memory = tensor_memory(object);
  if (!memory || checked(PyObject_GetAttr(object.ptr(), requires_grad.ptr())).ptr() == Py_True ||
      checked(PyObject_CallMethodNoArgs(object.ptr(), is_neg.ptr())).ptr() == Py_True) {
    return std::nullopt;
  }
  return memory;
}

}  // namespace clipfeed
