// Requests as JSON text, with no spaces. Callers provide the room, and writers return the end of their text.
#pragma once

#include <span>
#include <string_view>

#include "tokens/requests.h"

namespace clipfeed::tokens {

// A JSON array of ids.
size_t room_for_ids(size_t count);
char* write_ids(std::span<const Token> ids, char* out);

// One line for each request.
struct Lines {
  static constexpr int64_t no_lora = -1;

  Requests requests;
  int64_t first_task_id;
  std::span<const int64_t> output_lengths, lora_ids;
  std::string_view lora_folder;  // escaped for JSON; an adapter's path is this, then its id

  size_t room() const;
  char* write(char* out) const;
};

}  // namespace clipfeed::tokens
