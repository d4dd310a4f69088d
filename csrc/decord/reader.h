// Steps decord through a slice, by the C interface that its Python package uses.
// That package's own wrappers copy the file twice, and hold the GIL for longer than the rest of a clip does.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "decord/log.h"
#include "io/dlpack.h"
#include "mp4/writer.h"

namespace clipfeed::decord {

// decord failed, or lost a picture.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// decord gave every picture, but may have concealed damage. Another decoder must give the verdict.
struct Doubt : Error {
  using Error::Error;
};

// [height, width, channels] of uint8. Where a padded row is a multiple of the width, decord reports the
// padding as more channels.
using Array = dlpack::Tensor;

// The functions of a decord that is already loaded. The extension does not link to it.
class Library {
 public:
  explicit Library(const AddressOf& address_of);

 private:
  friend class Reader;
  union Value {
    int64_t number;
    const void* pointer;
  };
  struct Argument {
    Value value;
    int type;
  };
  Argument call(void* function, std::initializer_list<Argument> arguments) const;
  void check(int status) const;

  int (*call_)(void* function, Value* arguments, int* types, int count, Value* result, int* result_type);
  const char* (*last_error_)();
  int (*free_array_)(const Array*);
  int (*share_array_)(const Array*, dlpack::ManagedTensor**);
  void *open_, *skip_to_, *next_, *close_;
};

// While it is open it decodes ahead on a thread of decord's, and would hang a forked child.
class Reader {
 public:
  // Writes a serial number into the file. On the CPU, every slice is in doubt without `listen_to`.
  Reader(const Library& library, mp4::SliceFile& file, std::optional<int> gpu);
  Reader(const Reader&) = delete;
  ~Reader() { close(); }

  // The slice's picture of this display index, valid until the next call. Indices must rise.
  const Array& picture(uint32_t display_index) { return advance(first_display_index_ + display_index); }
  // The same, kept alive until it is released. On a GPU that must be before the reader closes.
  dlpack::ManagedTensor* share(uint32_t display_index);
  // Throws Error or Doubt unless every picture so far was the right one.
  void finish();
  void close() noexcept;

 private:
  const Array& advance(uint32_t position);
  bool step();
  Library::Argument next();
  Library::Argument handle() const;
  Library::Argument call(void* function, std::initializer_list<Library::Argument> arguments) const;

  const Library& library_;
  SliceLog log_;
  bool on_gpu_;
  uint32_t first_display_index_, pictures_, position_ = 0;
  const void* handle_ = nullptr;
  const Array* picture_ = nullptr;
};

}  // namespace clipfeed::decord
