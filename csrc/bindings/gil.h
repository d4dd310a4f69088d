// Giving up the GIL and taking it back.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its stack.
// Through pybind11's guards that aborts the process. These park the thread instead, as 3.14 does.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>

namespace clipfeed {

// `call` may wait for the GIL. It must be plain C, so that the end of the thread is all it can throw.
template <class Call>
auto or_park(Call call) {
  try {
    return call();
  } catch (...) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    or_park([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

using without_gil = pybind11::call_guard<WithoutGil>;

class WithGil {
 public:
  WithGil() : state_(or_park([] { return PyGILState_Ensure(); })) {}
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// For functions that may give up the GIL themselves, as those that read files do.
template <class... Arguments>
pybind11::object call_python(const pybind11::handle& function, Arguments... arguments) {
  const pybind11::tuple packed = pybind11::make_tuple(arguments...);
  PyObject* result = or_park([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (!result) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

}  // namespace clipfeed
