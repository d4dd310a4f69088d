#include "pixels/colour_map.h"

#include <cmath>
#include <vector>

#include "platform/isa.h"

namespace clipfeed::pixels {
namespace {

constexpr double white_nits = 203, hlg_nits = 1000;
constexpr float knee = 0.75f;
constexpr size_t piece = 256;  // pixels

using Gamut = std::array<Rgb, 3>;  // from linear light to that of BT.709
constexpr std::array<Gamut, 3> gamuts{{
    {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}},
    {{{1.660491f, -0.587641f, -0.072850f},
      {-0.124550f, 1.132900f, -0.008349f},
      {-0.018151f, -0.100579f, 1.118730f}}},  // BT.2020
    {{{1.224940f, -0.224940f, 0}, {-0.042057f, 1.042057f, 0}, {-0.019638f, -0.078636f, 1.098274f}}},  // P3
}};

// The curves of ITU-R BT.2100, BT.1886 and sRGB. HLG gives the scene's light, from 0 to 1.
double light_of(ColourMap::Curve curve, double level) {
  if (curve == ColourMap::pq) {
    const double root = std::pow(level, 1 / 78.84375);
    const double ratio = std::max(root - 0.8359375, 0.0) / (18.8515625 - 18.6875 * root);
    return std::pow(ratio, 1 / 0.1593017578125) * 10'000 / white_nits;
  }
  if (curve == ColourMap::hlg)
    return level <= 0.5 ? level * level / 3 : (std::exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12;
  if (curve == ColourMap::srgb)
    return level <= 0.04045 ? level / 12.92 : std::pow((level + 0.055) / 1.055, 2.4);
  return std::pow(level, 2.4);
}

// HDR ends in the curve of sRGB, by which pictures are shown wherever models are trained and used.
double level_of(ColourMap::Curve curve, double light) {
  if (curve == ColourMap::gamma) return std::pow(light, 1 / 2.4);
  return light <= 0.0031308 ? 12.92 * light : 1.055 * std::pow(light, 1 / 2.4) - 0.055;
}

}  // namespace

template <class Function>
ColourMap::Table::Table(Function function) {
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(function(std::min(1.0, static_cast<double>(i) / steps)));
}

inline void ColourMap::Table::apply(float* __restrict row, size_t count) const {
  for (size_t x = 0; x < count; ++x) {
    const float place = row[x] * steps;
    const int below = static_cast<int>(place);
    const float low = values.data()[below], high = values.data()[below + 1];
    row[x] = low + (high - low) * (place - static_cast<float>(below));
  }
}

ColourMap::ColourMap(Curve curve, const Gamut& to_bt709)
    : curve_(curve),
      to_bt709_(to_bt709),
      to_light_([&](double level) { return light_of(curve, level); }),
      hlg_gain_([](double root) { return std::pow(root * root, 0.2) * hlg_nits / white_nits; }),
      to_level_([&](double root) { return level_of(curve, root * root); }) {}

const ColourMap* ColourMap::of(int transfer, int primaries) {
  if (!is_hdr(transfer) && !is_wide(primaries)) return nullptr;
  static const std::vector<ColourMap>& all = *[] {  // workers may outlive static destructors
    auto* maps = new std::vector<ColourMap>;
    for (const Curve curve : {gamma, srgb, pq, hlg}) {
      for (const Gamut& gamut : gamuts) maps->emplace_back(curve, gamut);
    }
    return maps;
  }();
  const size_t curve = transfer == 16 ? pq : transfer == 18 ? hlg : transfer == 13 ? srgb : gamma;
  const size_t gamut = primaries == 9 || primaries == 2 ? 1
                       : is_wide(primaries)             ? 2
                                                        : 0;  // HDR implies BT.2020
  return &all[curve * gamuts.size() + gamut];
}

inline void ColourMap::apply_to_piece(float* __restrict red, float* __restrict green, float* __restrict blue,
                                      size_t count) const {
  for (float* row : {red, green, blue}) {
    for (size_t x = 0; x < count; ++x) row[x] = within_one(row[x]);
    to_light_.apply(row, count);
  }
  std::array<float, piece> gains;
  if (curve_ == hlg) {
    for (size_t x = 0; x < count; ++x)
      gains[x] = std::sqrt(within_one(0.2627f * red[x] + 0.678f * green[x] + 0.0593f * blue[x]));
    hlg_gain_.apply(gains.data(), count);
  } else {
    gains.fill(1);
  }
  const Gamut gamut = to_bt709_;
  for (size_t x = 0; x < count; ++x) {
    const auto mixed = [r = red[x], g = green[x], b = blue[x]](const Rgb& by) {
      return by[0] * r + by[1] * g + by[2] * b;
    };
    red[x] = gains[x] * mixed(gamut[0]);
    green[x] = gains[x] * mixed(gamut[1]);
    blue[x] = gains[x] * mixed(gamut[2]);
  }
  for (size_t x = 0, end = curve_ == pq || curve_ == hlg ? count : 0; x < end; ++x) {
    const float peak = larger(larger(red[x], green[x]), larger(blue[x], knee)), excess = peak - knee;
    const float gain = (knee + excess * (1 - knee) / (excess + 1 - knee)) / peak;
    red[x] *= gain, green[x] *= gain, blue[x] *= gain;
  }
  for (float* row : {red, green, blue}) {
    for (size_t x = 0; x < count; ++x) row[x] = std::sqrt(within_one(row[x]));
    to_level_.apply(row, count);
  }
}

void ColourMap::apply(float* red, float* green, float* blue, size_t count) const {
  vectorised([&] {
    for (size_t x = 0; x < count; x += piece)
      apply_to_piece(red + x, green + x, blue + x, std::min(piece, count - x));
  });
}

}  // namespace clipfeed::pixels
