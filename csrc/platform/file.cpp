#include "platform/file.h"

#if defined(_WIN32)
#include <fstream>
#else
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace clipfeed {
namespace {

#if defined(_WIN32)
struct SystemFile final : File {
  explicit SystemFile(const std::filesystem::path& path) : stream(path, std::ios::binary | std::ios::ate) {
    if (stream) bytes = static_cast<uint64_t>(stream.tellg());
  }
  uint64_t size() const override { return bytes; }
  void read_into(uint64_t offset, std::span<uint8_t> out) override {
    stream.seekg(static_cast<std::streamoff>(offset));
    if (!stream.read(reinterpret_cast<char*>(out.data()), std::ssize(out)))
      throw std::runtime_error("a read failed");
  }

  std::ifstream stream;
  uint64_t bytes = 0;
};
#else
struct SystemFile final : File {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit SystemFile(const std::filesystem::path& path)
      : descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return;
    bytes = static_cast<uint64_t>(status.st_size);
#if defined(__APPLE__)
    const timespec changed = status.st_ctimespec;
#else
    const timespec changed = status.st_ctim;
#endif
    const auto mix = [&](auto part) {
      version = (version ^ static_cast<uint64_t>(part)) * 0x9E3779B97F4A7C15;
    };
    mix(status.st_dev), mix(status.st_ino), mix(changed.tv_sec), mix(changed.tv_nsec);
  }
  ~SystemFile() override {
    if (descriptor >= 0) close(descriptor);
  }
  uint64_t size() const override { return bytes; }
  void read_into(uint64_t offset, std::span<uint8_t> out) override {
    while (!out.empty()) {
      const ssize_t count = pread(descriptor, out.data(), out.size(), static_cast<off_t>(offset));
      if (count <= 0) throw std::runtime_error("a read failed");
      offset += static_cast<uint64_t>(count);
      out = out.subspan(static_cast<size_t>(count));
    }
  }

  int descriptor;
  uint64_t bytes = 0;
};
#endif

}  // namespace

std::unique_ptr<File> File::open(const std::filesystem::path& path) {
  auto file = std::make_unique<SystemFile>(path);
  return file->size() ? std::unique_ptr<File>(std::move(file)) : nullptr;
}

Bytes File::read(uint64_t offset, uint64_t wanted) {
  Bytes data(offset < size() ? std::min(wanted, size() - offset) : 0);
  read_into(offset, data);
  return data;
}

}  // namespace clipfeed
