#include "decord/reader.h"

#include <array>
#include <chrono>
#include <thread>
#include <utility>

namespace clipfeed::decord {
namespace {

// decord's codes for the types of arguments, and for a file that is given as bytes.
constexpr int number_type = 0, handle_type = 3, text_type = 11, bytes_type = 12, array_type = 13;
constexpr int file_in_memory = 2;

// decord fills in for a lost picture by repeating one at the end. A tolerance that rounds to zero makes
// that an error, so reading the last picture proves that no earlier one slipped.
constexpr char no_tolerance[] = "0.000000000001";

// After the last packet, decord polls its GPU decoder 10,240 times, which takes about a millisecond, and then
// says one of these. It has changed nothing by then, so it can be asked again.
bool is_impatience(std::string_view message) {
  return message.find("takes too long") != message.npos || message.find("duplicate frames") != message.npos;
}
constexpr std::chrono::seconds longest_wait(5);

}  // namespace

Library::Library(const AddressOf& address_of) {
  const auto link = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(address_of(name));
  };
  int (*look_up)(const char*, void**);
  link(look_up, "DECORDFuncGetGlobal");
  link(call_, "DECORDFuncCall");
  link(last_error_, "DECORDGetLastError");
  link(free_array_, "DECORDArrayFree");
  link(share_array_, "DECORDArrayToDLPack");
  const auto method = [&](const std::string& name) {
    void* function = nullptr;
    check(look_up(("video_reader._CAPI_VideoReader" + name).c_str(), &function));
    if (!function) throw std::runtime_error("this release of decord lacks " + name + "; use decoder='pyav'");
    return function;
  };
  open_ = method("GetVideoReader");
  skip_to_ = method("SeekAccurate");  // with one keyframe it only skips; decord2's SkipFrames miscounts
  next_ = method("NextFrame");
  close_ = method("Free");
}

Library::Argument Library::call(void* function, std::initializer_list<Argument> arguments) const {
  std::array<Value, 8> values{};
  std::array<int, 8> types{};
  size_t count = 0;
  for (const Argument& argument : arguments) {
    values.at(count) = argument.value;
    types.at(count++) = argument.type;
  }
  Argument result{};
  check(call_(function, values.data(), types.data(), static_cast<int>(count), &result.value, &result.type));
  return result;
}

// The message has a time and a place in decord's source before the cause, and may have a stack after it.
void Library::check(int status) const {
  if (status == 0) return;
  std::string message = last_error_();
  message = message.substr(0, message.find("Stack trace"));
  message.erase(message.find_last_not_of(" \n") + 1);
  const size_t colon = message.rfind(": ");
  throw Error(colon == std::string::npos ? message : message.substr(colon + 2));
}

Reader::Reader(const Library& library, mp4::SliceFile& file, std::optional<int> gpu)
    : library_(library),
      on_gpu_(gpu.has_value()),
      first_display_index_(file.first_display_index),
      pictures_(file.pictures) {
  file.set_serial(log_.serial());
  const struct {
    const uint8_t* data;
    size_t size;
  } bytes{file.data.data(), file.data.size()};
  const auto number = [](int value) { return Library::Argument{{.number = value}, number_type}; };
  const Library::Argument full_size = number(-1), threads = number(1);
  const Library::Argument opened = call(library.open_, {{{.pointer = &bytes}, bytes_type},
                                                        number(gpu ? dlpack::cuda : dlpack::cpu),
                                                        number(gpu.value_or(0)),
                                                        full_size,
                                                        full_size,
                                                        threads,
                                                        number(file_in_memory),
                                                        {{.pointer = no_tolerance}, text_type}});
  if (opened.type != handle_type || !opened.value.pointer) throw Error("no pictures");
  handle_ = opened.value.pointer;
}

dlpack::ManagedTensor* Reader::share(uint32_t display_index) {
  dlpack::ManagedTensor* shared = nullptr;
  library_.check(library_.share_array_(&picture(display_index), &shared));
  return shared;
}

void Reader::finish() {
  if (position_ < pictures_) advance(pictures_ - 1);
  if (step()) throw Error("a picture too many");
  if (log_.has_errors()) throw Doubt("errors in its log");
  if (!log_.heard() && !on_gpu_) throw Doubt("no log");  // a GPU decodes without FFmpeg
}

void Reader::close() noexcept {
  if (picture_) library_.free_array_(std::exchange(picture_, nullptr));
  try {
    if (handle_) call(library_.close_, {handle()});
  } catch (const Error&) {
    // Nothing more can be done for it, and the pictures are not in doubt.
  }
  handle_ = nullptr;
}

const Array& Reader::advance(uint32_t position) {
  if (position < position_ || position >= pictures_)
    throw std::out_of_range("display indices must rise within a slice");
  // On a GPU, a skip would wait for a lost picture for ever.
  while (on_gpu_ && position > position_ && step()) ++position_;
  if (position > position_) {
    const Library::Argument target{{.number = position}, number_type};
    if (!call(library_.skip_to_, {handle(), target}).value.number) throw Error("a failed skip");
  }
  if (!step()) throw Error("a picture too few");
  position_ = position + 1;
  return *picture_;
}

// At the end decord gives an array without axes.
bool Reader::step() {
  if (picture_) library_.free_array_(std::exchange(picture_, nullptr));
  const Library::Argument result = next();
  if (result.type == array_type) picture_ = static_cast<const Array*>(result.value.pointer);
  return picture_ && picture_->ndim == 3;
}

Library::Argument Reader::next() {
  for (const auto deadline = std::chrono::steady_clock::now() + longest_wait;;) {
    try {
      return call(library_.next_, {handle()});
    } catch (const Error& error) {
      if (!on_gpu_ || !is_impatience(error.what()) || std::chrono::steady_clock::now() > deadline) throw;
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
}

Library::Argument Reader::call(void* function, std::initializer_list<Library::Argument> arguments) const {
  const SliceLog::Scope scope(log_);
  return library_.call(function, arguments);
}

Library::Argument Reader::handle() const {
  if (!handle_) throw std::logic_error("the reader is closed");
  return {{.pointer = handle_}, handle_type};
}

}  // namespace clipfeed::decord
