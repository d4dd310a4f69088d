// The part of libcuda that FFmpeg's decoders use. The device's memory is the host's.
#include <cstdlib>
#include <cstring>
#include <vector>

#include "driver.h"

Driver driver;

namespace {

thread_local std::vector<void*> contexts;

struct Side {
  size_t x, y;
  int memory;  // 1 is the host's
  uint8_t *host, *device;
  void* array;
  size_t pitch;

  uint8_t* row(size_t index) const { return (memory == 1 ? host : device) + (y + index) * pitch + x; }
};

struct Copy {
  Side from, to;
  size_t bytes, rows;
};

}  // namespace

extern "C" {

// What torch's runtime does when a thread first uses the GPU.
void use_primary_context() {
  if (contexts.empty()) contexts.push_back(&driver);
}

int cuInit(unsigned) { return driver.lacks_device ? no_device : success; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, success; }
int cuGetErrorName(int, const char** text) { return *text = "an error", success; }
int cuGetErrorString(int status, const char** text) { return cuGetErrorName(status, text); }

int cuDeviceGetAttribute(int* value, int attribute, int) {
  *value = attribute == 14 ? 512 : 1;  // the alignment of textures, or "yes"
  return success;
}

int cuCtxPushCurrent_v2(void* context) {
  if (!context) return invalid_context;
  return contexts.push_back(context), success;
}
int cuCtxPopCurrent_v2(void** context) {
  if (contexts.empty()) return invalid_context;
  return *context = contexts.back(), contexts.pop_back(), success;
}
int cuCtxGetCurrent(void** context) { return *context = contexts.empty() ? nullptr : contexts.back(), success; }
int cuCtxCreate_v2(void** context, unsigned, int) {
  ++driver.contexts;
  return cuCtxPushCurrent_v2(*context = &contexts);
}
int cuCtxDestroy_v2(void*) { return success; }
int cuStreamSynchronize(void*) { return success; }

int cuMemAlloc_v2(void** memory, size_t size) { return *memory = std::malloc(size), success; }
int cuMemFree_v2(void* memory) { return std::free(memory), success; }

int cuMemcpy2DAsync_v2(const Copy* copy, void*) {
  if (copy->to.memory == 1) ++driver.downloads;
  for (size_t y = 0; y < copy->rows; ++y) std::memcpy(copy->to.row(y), copy->from.row(y), copy->bytes);
  return success;
}
}
