// Stands in for libFuzzer: runs a target on each file of a folder, and on its truncations.
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int count, char** arguments) {
  require(count == 2, "the only argument is a folder of inputs");
  int inputs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
    std::ifstream file(entry.path(), std::ios::binary);
    const std::vector<uint8_t> whole(std::istreambuf_iterator<char>(file), {});
    for (size_t sixteenths = 0; sixteenths <= 16; ++sixteenths) {
      const std::vector<uint8_t> part(whole.data(), whole.data() + whole.size() * sixteenths / 16);
      LLVMFuzzerTestOneInput(part.data(), part.size());
    }
    ++inputs;
  }
  require(inputs > 0, "the folder holds inputs");
  std::printf("%d inputs\n", inputs);
}
