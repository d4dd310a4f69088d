// The parts of libavcodec and libavutil that we touch. Everything else is set through named options.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace clipfeed::libav {

// The major versions of both, in the releases whose structures have been checked: PyAV 17 to 19.
inline constexpr std::pair<unsigned, unsigned> known_releases[] = {{62, 60}, {63, 61}};
inline constexpr size_t padding = 64;  // that decoders may read past their input

inline constexpr int again = -EAGAIN, ended = -0x20464F45;  // the latter spells "EOF "

template <class Object>
class Owned {
 public:
  Owned(Object* object, void (*release)(Object**)) : object_(object), release_(release) {
    if (!object) throw std::bad_alloc();
  }
  Owned(const Owned&) = delete;
  Owned(Owned&& other) noexcept : object_(std::exchange(other.object_, nullptr)), release_(other.release_) {}
  ~Owned() { release_(&object_); }
  Object* get() const { return object_; }
  Object* operator->() const { return object_; }

 private:
  Object* object_;
  void (*release_)(Object**);
};

struct Parameters {
  int type, codec_id;
  uint32_t tag;
  uint8_t* extradata;
  int extradata_size;
};

struct Codec {
  const char *name, *long_name;
  int type, id;
};

struct Packet {
  void* buffer;
  int64_t pts, dts;
  uint8_t* data;
  int size, stream;
};

struct Frame {
  static constexpr int corrupt = 1, key = 2, interlaced = 8, full_range = 2;

  uint8_t* data[8];
  int strides[8];
  uint8_t** extended_data;
  int width, height, samples, format;
  std::byte before_pts[16];
  int64_t pts;
  std::byte before_flags[132];
  int flags, range, primaries, transfer, matrix;
  std::byte before_errors[24];
  int decode_errors;
};
static_assert(offsetof(Frame, pts) == 136 && offsetof(Frame, flags) == 276 &&
              offsetof(Frame, decode_errors) == 320);

struct Functions {
  const Codec* (*find_decoder)(const char*);
  void* (*new_context)(const Codec*);
  void (*free_context)(void**);
  Parameters* (*new_parameters)();
  void (*free_parameters)(Parameters**);
  int (*apply_parameters)(void*, const Parameters*);
  int (*set_option)(void*, const char*, const char*, int);
  int (*open)(void*, const Codec*, void*);
  int (*send)(void*, const Packet*);
  int (*receive)(void*, Frame*);
  Packet* (*new_packet)();
  void (*free_packet)(Packet**);
  int (*size_packet)(Packet*, int);
  void (*clear_packet)(Packet*);
  Frame* (*new_frame)();
  void (*free_frame)(Frame**);
  void* (*allocate_zeros)(size_t);
  const char* (*format_name)(int);
};

}  // namespace clipfeed::libav
