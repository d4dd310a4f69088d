// Each topic fills one submodule of clipfeed._native.
#pragma once

#include <pybind11/pybind11.h>

namespace clipfeed {

namespace py = pybind11;
using without_gil = py::call_guard<py::gil_scoped_release>;

void register_buckets(py::module_ m);
void register_cpu(py::module_ m);
void register_decord(py::module_ m);
void register_media(py::module_ m);
void register_pixels(py::module_ m);
void register_plan(py::module_ m);
void register_tar(py::module_ m);
void register_tokens(py::module_ m);

}  // namespace clipfeed
