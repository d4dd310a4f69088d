// A JPEG photo, which is common enough in training sets to be read without the GIL.
#pragma once

#include "io/byte_source.h"
#include "libav/library.h"
#include "pixels/framing.h"
#include "pixels/resizer.h"

namespace clipfeed::clip {

// Its bytes, or none if it is another kind of file or too large to be read at once.
Bytes read_jpeg(ByteSource& source);

// Decodes the first picture strictly, since a cut one would end in grey. Throws FormatError or NoMemory.
void decode_jpeg(const libav::Library& av, ByteView file, bool mask,
                 const std::function<void(const pixels::Display&, const pixels::Image&)>& take);

}  // namespace clipfeed::clip
