// Where each file of a tar archive lies, found from its headers alone.
#pragma once

#include <string>
#include <vector>

#include "io/byte_source.h"

namespace clipfeed::tar {

struct Member {
  std::string name;  // as stored, in no particular encoding
  uint64_t offset;
  uint64_t size;
};

struct Listing {
  std::vector<Member> members;  // regular files and hard links, in the archive's order
  bool truncated = false;       // then `members` are those wholly before the cut
};

// `cheap_gap` is how many unwanted bytes cost less than another read. Throws FormatError.
Listing list_members(ByteSource& source, uint64_t cheap_gap);

}  // namespace clipfeed::tar
