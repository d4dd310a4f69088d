// Hears what decord's FFmpeg logs about a slice, which is the only sign that it concealed damage.
//
// Note [Whose message]
// FFmpeg has one log callback for the process, and decord decodes on a thread of its own. A shared count of
// errors would make one clip's fate depend on its neighbours. So each open slice carries a serial number in
// a field that the decoder keeps but does not use, and a thread that logs from such a decoder works for it.
#pragma once

#include <cstdint>
#include <functional>

namespace clipfeed::decord {

using AddressOf = std::function<uintptr_t(const char*)>;

// Takes over the log of this libavutil. Messages that concern no slice go on to FFmpeg's default callback.
void listen_to(const AddressOf& avutil);

// The messages about one slice.
class SliceLog {
 public:
  SliceLog();
  SliceLog(const SliceLog&) = delete;
  ~SliceLog();

  // For `mp4::SliceFile::set_serial`. It is 0, which is never heard, if all others are in use.
  uint16_t serial() const { return serial_; }
  // Whether the decoder's thread has logged anything at all. If not, its silence proves nothing.
  bool heard() const;
  bool has_errors() const;

  // While it lives, what the calling thread logs concerns this slice.
  class Scope {
   public:
    explicit Scope(const SliceLog& log);
    Scope(const Scope&) = delete;
    ~Scope();
  };

 private:
  uint16_t serial_ = 0;
};

}  // namespace clipfeed::decord
