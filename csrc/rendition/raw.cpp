#include "rendition/raw.h"

#include <bit>
#include <cstring>

#include "cache/checksum.h"
#include "media/cursor.h"
#include "platform/isa.h"

#ifdef CLIPFEED_X86
#include <immintrin.h>
#endif

namespace clipfeed::rendition {
namespace {

constexpr size_t lanes = 8, row_bytes = 8 * lanes;
using Sums = std::array<uint64_t, 2 * lanes>;  // of each lane, and then of its running sums

Sums sum_rows(ByteView rows) {
  Sums sums{};
  for (size_t at = 0; at < rows.size(); at += row_bytes) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      uint64_t word;
      std::memcpy(&word, rows.data() + at + 8 * lane, 8);
      sums[lane] += word;
      sums[lanes + lane] += sums[lane];
    }
  }
  return sums;
}

#ifdef CLIPFEED_X86
CLIPFEED_AVX2 Sums sum_rows_avx2(ByteView rows) {
  __m256i sums[4] = {};
  for (size_t at = 0; at < rows.size(); at += row_bytes) {
    for (size_t half = 0; half < 2; ++half) {
      const auto* words = reinterpret_cast<const __m256i*>(rows.data() + at) + half;
      sums[half] = _mm256_add_epi64(sums[half], _mm256_loadu_si256(words));
      sums[2 + half] = _mm256_add_epi64(sums[2 + half], sums[half]);
    }
  }
  Sums out;
  std::memcpy(out.data(), sums, sizeof out);
  return out;
}
#endif

// Every clip is checked, and XXH64 would take a third as long as copying it. So Fletcher's sums come first.
uint64_t frame_checksum(ByteView frame, uint64_t seed) {
  const ByteView rows = frame.first(frame.size() - frame.size() % row_bytes);
#ifdef CLIPFEED_X86
  const Sums sums = active_isa() == Isa::avx2 ? sum_rows_avx2(rows) : sum_rows(rows);
#else
  const Sums sums = sum_rows(rows);
#endif
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof sums>>(sums);
  return cache::checksum(frame.subspan(rows.size()), cache::checksum(bytes, seed));
}

uint64_t frame_bytes(const Stretch& stretch) { return 3 * stretch.recipe.plane_bytes() + 8; }

}  // namespace

uint64_t raw_bytes(const Stretch& stretch) { return stretch.count * frame_bytes(stretch); }

void read_raw(const Stretch& stretch, ByteSource& file, const Take& take) {
  if (file.size() != raw_bytes(stretch)) throw FormatError("it has another size");
  Bytes stored(frame_bytes(stretch));
  const ByteView picture = ByteView(stored).first(stored.size() - 8);
  for (const uint32_t frame : stretch.wanted) {
    file.read_into((frame - stretch.first) * stored.size(), stored);
    if (media::Cursor(ByteView(stored).last(8)).u64() != frame_checksum(picture, stretch.seed(frame)))
      throw FormatError("a frame is damaged");
    take(frame, stretch.recipe.planes_of(picture.data()));
  }
}

RawMaker::RawMaker(Stretch stretch, const std::filesystem::path& path)
    : Maker(std::move(stretch)), file_(path, std::ios::in | std::ios::out | std::ios::binary) {}

void RawMaker::take(uint32_t frame, ByteView picture) {
  Bytes checksum;
  media::append_number(checksum, frame_checksum(picture, stretch_.seed(frame)), 8);
  file_.seekp(static_cast<std::streamoff>((frame - stretch_.first) * frame_bytes(stretch_)));
  for (const ByteView part : {picture, ByteView(checksum)})
    file_.write(reinterpret_cast<const char*>(part.data()), std::ssize(part));
}

bool RawMaker::finish() {
  file_.close();
  return !file_.fail();
}

}  // namespace clipfeed::rendition
