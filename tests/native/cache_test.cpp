// Whatever a pack's table claims, reading an entry stays within the file and the slots.
#include <fstream>
#include <numeric>
#include <random>

#include "cache/checksum.h"
#include "cache/entry.h"
#include "require.h"

using namespace clipfeed;

int main() {
  const auto path =
      std::filesystem::temp_directory_path() / ("clipfeed-" + std::to_string(std::random_device()()));
  Bytes data(cache::kBlockBytes + 77);
  std::iota(data.begin(), data.end(), uint8_t{1});
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(data.data()), std::ssize(data));

  const uint64_t size = data.size(), numbers[] = {0, 1, 31, 45, size - 1, size, size + 1, UINT64_MAX};
  for (const uint64_t offset : numbers) {
    for (const uint64_t stored : numbers) {
      for (const size_t room : {uint64_t{0}, uint64_t{40}, size}) {
        Bytes memory(room, 9);
        const bool fits = offset <= size && stored <= size - offset && stored <= room;
        Bytes expected = fits ? Bytes(data.data() + offset, data.data() + offset + stored) : Bytes();
        cache::Entry entry{path, offset, 5, cache::checksum(expected, 5), {{memory, stored}}};
        require(cache::read(entry) == fits, "an entry is read if it lies in the file and fits its slot");
        expected.resize(room);
        require(!fits || memory == expected, "zeros follow the stored bytes");
        ++entry.checksum;
        require(!cache::read(entry), "another checksum is refused");
      }
    }
  }
  std::filesystem::remove(path);
}
