// A JPEG photo, which is common enough in training sets to be read without the GIL.
#pragma once

#include "libav/converter.h"

namespace clipfeed::clip {

// Its bytes, or none if it is another kind of file or too large to be read at once.
Bytes read_jpeg(ByteSource& source);

// Decodes the first picture strictly, since a cut one would end in grey, and gives it to the writers for its
// display. Throws FormatError or NoMemory, and the former for a colour profile unless that is ignored.
void decode_jpeg(const libav::Library& av, ByteView file, const libav::Look& look, bool profile_is_ignored,
                 const std::function<pixels::Writers(const pixels::Display&)>& writers_for);

}  // namespace clipfeed::clip
