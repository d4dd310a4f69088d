#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "bindings/pixels.h"
#include "libav/converter.h"
#include "platform/forks.h"

namespace clipfeed {
namespace {

using namespace py::literals;

// The bytes of a contiguous Python buffer, which costs far less to ask for than its shape.
class HeldBytes {
 public:
  HeldBytes() = default;
  HeldBytes(const HeldBytes&) = delete;
  ~HeldBytes() { PyBuffer_Release(&view_); }

  const Py_buffer& hold(const py::handle& owner) {
    if (PyObject_GetBuffer(owner.ptr(), &view_, PyBUF_SIMPLE) != 0) throw py::error_already_set();
    return view_;
  }

 private:
  Py_buffer view_{};
};

// From a clipfeed.media.picture.Picture. It checks the planes, so that no mistake in Python reaches memory.
void write_picture(const libav::Library& av, const py::handle& picture, const libav::Look& look,
                   const std::vector<uint32_t>& frames, const std::vector<HeldWriter*>& writers) {
  const auto number = [&](const char* name) { return picture.attr(name).cast<int>(); };
  const auto name = picture.attr("format").cast<std::string>();
  const auto planes = picture.attr("planes").cast<std::vector<std::pair<py::object, int>>>();
  const libav::PixelFormat format(name);
  const libav::Owned<libav::Frame> frame(av.new_frame(), av.free_frame);
  frame->format = av.format_named(name.c_str());
  frame->width = number("width");
  frame->height = number("height");
  frame->matrix = number("matrix");
  frame->range = number("range");
  frame->transfer = number("transfer");
  frame->primaries = number("primaries");
  frame->flags = number("interlaced") ? libav::Frame::interlaced | libav::Frame::top_field_first : 0;
  bool fits = format.kind != libav::PixelFormat::other && !(format.is_planar() && format.has_alpha) &&
              frame->format >= 0 && frame->width > 0 && frame->height > 0 &&
              std::ssize(planes) == format.planes();
  std::array<HeldBytes, 3> held;
  for (int i = 0; fits && i < format.planes(); ++i) {
    const auto& [owner, stride] = planes[static_cast<size_t>(i)];
    const Py_buffer& buffer = held[static_cast<size_t>(i)].hold(owner);
    const auto row = static_cast<ptrdiff_t>(format.row_bytes(i, frame->width));
    fits = stride >= row && (format.rows(i, frame->height) - ptrdiff_t{1}) * stride + row <= buffer.len;
    frame->data[i] = static_cast<uint8_t*>(buffer.buf);
    frame->strides[i] = stride;
  }
  if (!fits) throw py::value_error("the buffers do not fit the picture");
  WithoutGil released;
  libav::Converter(av).write(*frame.get(), look, frames, writers_of(writers));
}

}  // namespace

void register_libav(py::module_ m) {
  py::class_<libav::Look>(m, "Look").def(py::init([](bool as_coded, bool untagged_is_bt709) {
                                           return libav::Look{as_coded, untagged_is_bt709};
                                         }),
                                         "as_coded"_a, "untagged_is_bt709"_a);
  py::register_exception<libav::UnknownRelease>(m, "UnknownRelease");
  py::register_exception<libav::NoMemory>(m, "NoMemory", PyExc_MemoryError);
  py::class_<libav::Library>(m, "Library")
      .def(py::init<std::function<uintptr_t(const char*)>>(), "address_of"_a)
      .def_property_readonly("has_x264",
                             [](const libav::Library& av) { return av.find_encoder("libx264") != nullptr; });
  m.def("write_picture", &write_picture, "library"_a, "picture"_a, "look"_a, "frames"_a, "writers"_a);
  m.def("before_fork", &before_fork, without_gil());
  m.def("after_fork", &after_fork, "in_child"_a);
}

}  // namespace clipfeed
