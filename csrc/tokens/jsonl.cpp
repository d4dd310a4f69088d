#include "tokens/jsonl.h"

#include <charconv>

namespace clipfeed::tokens {
namespace {

constexpr size_t longest_number = 20;
constexpr size_t longest_frame = 128 + 5 * longest_number;  // a line without its ids and LoRA folder

char* put(char* out, std::string_view text) { return std::copy(text.begin(), text.end(), out); }
char* put(char* out, int64_t number) { return std::to_chars(out, out + longest_number, number).ptr; }

template <typename... Parts>
char* put_all(char* out, Parts... parts) {
  ((out = put(out, parts)), ...);
  return out;
}

}  // namespace

size_t room_for_ids(size_t count) { return count * room_per_id + 2; }

char* write_ids(std::span<const Token> ids, char* out) {
  *out++ = '[';
  out = kernels().print(ids.data(), ids.size(), out);
  return put(ids.empty() ? out : out - 1, "]");
}

size_t Lines::room() const {
  return room_for_ids(requests.tokens().size()) + requests.size() * (longest_frame + lora_folder.size());
}

char* Lines::write(char* out) const {
  if (output_lengths.size() != requests.size() || lora_ids.size() != requests.size()) {
    throw std::invalid_argument("every request needs one output length and one LoRA id");
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    out = put_all(out, R"({"task_id":)", first_task_id + static_cast<int64_t>(i), R"(,"input_ids":)");
    out = put_all(write_ids(requests[i], out), R"(,"output_tokens":)", output_lengths[i]);
    if (const int64_t id = lora_ids[i]; id != no_lora) {
      out = put_all(out, R"(,"lora_request":{"lora_name":"lora_)", id, R"(","lora_int_id":)", id,
                    R"(,"lora_path":")", lora_folder, id, R"("})");
    }
    out = put(out, "}\n");
  }
  return out;
}

}  // namespace clipfeed::tokens
