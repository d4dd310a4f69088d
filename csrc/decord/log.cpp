#include "decord/log.h"

#include <array>
#include <atomic>
#include <cstdarg>
#include <string_view>

#include "mp4/writer.h"

namespace clipfeed::decord {
namespace {

constexpr int error_level = 16;  // AV_LOG_ERROR; lower is worse

struct Record {
  std::atomic<bool> in_use, heard, has_errors;
};

// No locks, which a fork could leave held.
std::array<Record, mp4::SliceFile::serials> records;
thread_local Record* current = nullptr;

using Callback = void (*)(void* context, int level, const char* format, va_list arguments);
std::atomic<Callback> default_callback;
std::atomic<int (*)(void* context, const char* name, int flags, int64_t* value)> get_option;

// A context starts with a pointer to its class, and that with its name.
Record* record_of(void* context) {
  const auto* name = context ? *static_cast<const char* const* const*>(context) : nullptr;
  if (!name || !*name || std::string_view(*name) != "AVCodecContext") return nullptr;
  int64_t depth = 0;
  if (get_option.load()(context, "bits_per_coded_sample", 0, &depth) < 0) return nullptr;
  Record& record = records[mp4::SliceFile::serial_in(static_cast<uint16_t>(depth))];
  return record.in_use ? &record : nullptr;
}

// Concealment is logged as mere information. After an entry into an open GOP, an intact stream lets go of
// references that were never decoded, which is logged as an error.
bool tells_of_damage(int level, std::string_view format) {
  return level <= error_level ? !format.starts_with("mmco: unref short") : format.starts_with("concealing");
}

void on_message(void* context, int level, const char* format, va_list arguments) {
  if (!current && (current = record_of(context))) current->heard = true;
  if (!current) return default_callback.load()(context, level, format, arguments);
  if (tells_of_damage(level, format)) current->has_errors = true;
}

}  // namespace

void listen_to(const AddressOf& avutil) {
  default_callback = reinterpret_cast<Callback>(avutil("av_log_default_callback"));
  get_option = reinterpret_cast<decltype(get_option)::value_type>(avutil("av_opt_get_int"));
  reinterpret_cast<void (*)(Callback)>(avutil("av_log_set_callback"))(on_message);
}

SliceLog::SliceLog() {
  for (uint16_t serial = 1; serial < records.size() && !serial_; ++serial) {
    if (!records[serial].in_use.exchange(true)) serial_ = serial;
  }
  records[serial_].heard = records[serial_].has_errors = false;
}

SliceLog::~SliceLog() { records[serial_].in_use = false; }

bool SliceLog::heard() const { return records[serial_].heard; }
bool SliceLog::has_errors() const { return records[serial_].has_errors; }

SliceLog::Scope::Scope(const SliceLog& log) { current = &records[log.serial_]; }
SliceLog::Scope::~Scope() { current = nullptr; }

}  // namespace clipfeed::decord
