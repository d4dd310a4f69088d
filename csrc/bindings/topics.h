// Each topic fills one submodule of clipfeed._native.
#pragma once

#include <pybind11/pybind11.h>

#include "bindings/gil.h"

namespace clipfeed {

namespace py = pybind11;

void register_buckets(py::module_ m);
void register_cache(py::module_ m);
void register_clip(py::module_ m);
void register_cpu(py::module_ m);
void register_decord(py::module_ m);
void register_libav(py::module_ m);
void register_media(py::module_ m);
void register_pixels(py::module_ m);
void register_plan(py::module_ m);
void register_rendition(py::module_ m);
void register_sound(py::module_ m);
void register_tar(py::module_ m);
void register_tokens(py::module_ m);

}  // namespace clipfeed
