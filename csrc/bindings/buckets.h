// The parts of the `buckets` submodule that have files of their own.
#pragma once

#include "bindings/topics.h"

namespace clipfeed {

void register_bucket_queue(py::module_ m);
void register_bucket_collate(py::module_ m);

}  // namespace clipfeed
