#include "bindings/topics.h"
#include "io/byte_source.h"

PYBIND11_MODULE(_native, m) {
  using namespace clipfeed;
  py::register_exception<FormatError>(m, "FormatError");

  register_buckets(m.def_submodule("buckets"));
  register_cache(m.def_submodule("cache"));
  register_cpu(m.def_submodule("cpu"));
  register_media(m.def_submodule("media"));
  register_decord(m.def_submodule("decord"));  // after media, whose types it takes
  register_pixels(m.def_submodule("pixels"));
  register_libav(m.def_submodule("libav"));
  register_plan(m.def_submodule("plan"));
  register_rendition(m.def_submodule("rendition"));
  register_sound(m.def_submodule("sound"));
  register_clip(m.def_submodule("clip"));  // after all that it joins
  register_tar(m.def_submodule("tar"));
  register_tokens(m.def_submodule("tokens"));
}
