// libavcodec's x264, for pictures of three full planes.
#pragma once

#include <map>
#include <string>

#include "io/byte_source.h"
#include "libav/library.h"
#include "pixels/rows.h"

namespace clipfeed::libav {

class VideoEncoder {
 public:
  using Options = std::map<std::string, std::string>;
  using Take = std::function<void(ByteView)>;  // gets each packet

  // `matrix` is a code of ITU-T H.273. Throws FormatError if x264 is absent or refuses the size.
  VideoEncoder(const Library& av, int width, int height, int matrix, const Options& options);

  const Bytes& extradata() const { return extradata_; }
  // Where a row of the next picture goes.
  pixels::Planes row(ptrdiff_t y) const;
  void encode(const Take& take);
  void finish(const Take& take);

 private:
  void send(const Frame* frame, const Take& take);

  const Library& av_;
  const Codec* codec_;
  Owned<void> context_;
  Owned<Frame> frame_;
  Owned<Packet> packet_;
  Bytes extradata_;
};

}  // namespace clipfeed::libav
