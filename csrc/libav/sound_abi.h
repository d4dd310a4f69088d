// What reading sound touches besides, in libavformat and libswresample too.
#pragma once

#include <functional>

#include "libav/abi.h"
#include "libav/decoder.h"

namespace clipfeed::libav {

inline constexpr int64_t no_timestamp = INT64_MIN;

struct Rational {
  int num, den;
};

struct Stream {
  static constexpr int audio = 1, discard_all = 48;

  const void* options;
  int index, id;
  Parameters* parameters;
  void* own;
  Rational tick;
  int64_t start, duration, frames;
  int disposition, discard;
};

struct Io {
  const void* options;
  uint8_t* buffer;
};

struct Container {
  const void* options;
  const char* const* format;  // its name comes first
  const void* output_format;
  void* own;
  Io* io;
  int flags;
  unsigned count;
  Stream** streams;
};

struct Layout {
  static constexpr int in_mask_order = 1;

  int order, channels;
  uint64_t mask;
  void* opaque;
  bool operator==(const Layout&) const = default;
};

struct SideData {
  static constexpr int skip_samples = 9;

  int type;
  uint8_t* data;
};

struct SoundFunctions : Functions {
  // Throws Error for a release whose structures have not been checked against ours.
  explicit SoundFunctions(const std::function<uintptr_t(const char*)>& address_of);

  Io* (*new_io)(uint8_t*, int, int, void*, int (*)(void*, uint8_t*, int), void*,
                int64_t (*)(void*, int64_t, int));
  void (*free_io)(Io**);
  void (*free)(void*);
  Container* (*new_container)();
  const void* (*find_format)(const char*);
  int (*open_container)(Container**, const char*, const void*, void*);
  void (*close_container)(Container**);
  int (*study_streams)(Container*, void*);
  int (*add_index_entry)(Stream*, int64_t, int64_t, int, int, int);
  int (*seek)(Container*, int, int64_t, int);
  int (*read_packet)(Container*, Packet*);
  const Codec* (*find_decoder_by_id)(int);
  int (*get_number)(void*, const char*, int, int64_t*);
  int (*get_layout)(void*, const char*, int, Layout*);
  void (*default_layout)(Layout*, int);
  void (*clear_layout)(Layout*);
  SideData* (*side_data)(const Frame*, int);
  int (*sample_size)(int);
  int (*is_planar)(int);
  int (*new_resampler)(void**, const Layout*, int, int, const Layout*, int, int, int, void*);
  void (*free_resampler)(void**);
  int (*open_resampler)(void*);
  int (*resample)(void*, float* const*, int, const uint8_t* const*, int);
  int (*add_silence)(void*, int);
};

}  // namespace clipfeed::libav
