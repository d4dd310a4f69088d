// What the stand-ins for NVIDIA's two libraries share. `Driver` in driver.py mirrors the structure.
#pragma once

#include <cstddef>
#include <cstdint>

enum Status { success = 0, invalid_value = 1, out_of_memory = 2, no_device = 100, invalid_context = 201 };

struct Driver {
  // Counts.
  int contexts, decoders, live_decoders, pictures, downloads, unexpected;
  // Switches.
  int lacks_device, lacks_memory, has_av1;
  // Fills a surface with the picture that these coded bytes stand for, or fails.
  int (*paint)(const uint8_t* coded, unsigned size, uint8_t* surface, unsigned pitch, unsigned height);
};

extern "C" Driver driver;
extern "C" int cuCtxGetCurrent(void** context);
