#include "media/nal.h"

#include <bit>
#include <cstring>

#include "media/cursor.h"

namespace clipfeed::media {
namespace {

// The position just after the next 00 00 01, or the end.
size_t after_start_code(ByteView data, size_t from) {
  for (size_t i = from + 2; i < data.size(); ++i) {
    const void* one = std::memchr(&data[i], 1, data.size() - i);
    if (!one) break;
    i = static_cast<size_t>(static_cast<const uint8_t*>(one) - data.data());
    if (data[i - 1] == 0 && data[i - 2] == 0) return i + 1;
  }
  return data.size();
}

}  // namespace

std::vector<ByteView> split_units(ByteView data, int length_size, bool partial) {
  std::vector<ByteView> units;
  const auto add = [&](ByteView unit) {
    while (!unit.empty() && unit.back() == 0) unit = unit.first(unit.size() - 1);  // padding
    if (!unit.empty()) units.push_back(unit);
  };
  const auto add_all = [&](ByteView run, size_t start) {
    for (size_t next = 0; start < run.size(); start = next) {
      next = after_start_code(run, start);
      add(run.subspan(start, next - start - (next < run.size() ? 3 : 0)));
    }
  };
  if (length_size == 0) {
    add_all(data, after_start_code(data, 0));
    return units;
  }
  for (Cursor cursor(data); cursor.size() > static_cast<size_t>(length_size);) {
    const uint64_t size = cursor.number(length_size);
    if (size > cursor.size() && !partial) throw FormatError("a NAL unit is longer than its packet");
    // Some writers put one length before several units that keep their start codes.
    add_all(cursor.take(std::min<uint64_t>(size, cursor.size())), 0);
  }
  return units;
}

void append_unit(Bytes& out, ByteView unit, int length_size) {
  append_number(out, length_size ? unit.size() : 1, length_size ? length_size : 4);
  append(out, unit);
}

uint8_t BitReader::next_byte() {
  if (form_ == escaped && zeros_ >= 2 && position_ < data_.size() && data_[position_] == 3) {
    ++position_;
    zeros_ = 0;
  }
  if (position_ >= data_.size()) throw FormatError("a NAL unit ends inside its header");
  const uint8_t byte = data_[position_++];
  zeros_ = byte == 0 ? zeros_ + 1 : 0;
  return byte;
}

bool BitReader::flag() {
  if (bits_left_ == 0) {
    byte_ = next_byte();
    bits_left_ = 8;
  }
  return byte_ >> --bits_left_ & 1;
}

uint32_t BitReader::bits(int count) {
  uint32_t value = 0;
  while (count-- > 0) value = value << 1 | (flag() ? 1u : 0u);
  return value;
}

uint32_t BitReader::unsigned_golomb() {
  int zeros = 0;
  while (!flag()) {
    if (++zeros > 31) throw FormatError("a NAL unit's header holds an impossible number");
  }
  return (1u << zeros) - 1 + bits(zeros);
}

int64_t BitReader::signed_golomb() {
  const int64_t code = unsigned_golomb();
  return code % 2 ? (code + 1) / 2 : -code / 2;
}

void BitReader::skip_golombs(uint32_t count) {
  while (count-- > 0) unsigned_golomb();
}

void BitReader::skip_bytes(uint64_t count) {
  while (count-- > 0) next_byte();
}

void BitWriter::bits(uint32_t value, int count) {
  pending_ = pending_ << count | value;
  for (pending_bits_ += count; pending_bits_ >= 8; pending_bits_ -= 8) {
    const auto byte = static_cast<uint8_t>(pending_ >> (pending_bits_ - 8));
    if (zeros_ >= 2 && byte <= 3) {
      unit_.push_back(3);
      zeros_ = 0;
    }
    unit_.push_back(byte);
    zeros_ = byte == 0 ? zeros_ + 1 : 0;
  }
}

void BitWriter::unsigned_golomb(uint32_t value) {
  const int width = static_cast<int>(std::bit_width(value + 1));
  bits(0, width - 1);
  bits(value + 1, width);
}

Bytes BitWriter::finish() {
  bits(1, 1);
  bits(0, (8 - pending_bits_) % 8);
  return std::move(unit_);
}

}  // namespace clipfeed::media
