#include "pixels/colour_map.h"

#include <cmath>
#include <span>
#include <vector>

namespace clipfeed::pixels {
namespace {

constexpr double white_nits = 203, hlg_nits = 1000;
constexpr float knee = 0.75f;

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

float within_one(float value) { return std::min(std::max(value, 0.0f), 1.0f); }

}  // namespace

template <class Function>
ColourMap::Table::Table(Function function) {
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(function(std::min(1.0, static_cast<double>(i) / steps)));
}

inline float ColourMap::Table::operator()(float x) const {
  const float place = x * steps;
  const int below = static_cast<int>(place);
  const float* pair = values.data() + below;
  return pair[0] + (pair[1] - pair[0]) * (place - static_cast<float>(below));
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

// One step after another for the whole row, so that the processor overlaps neighbouring pixels.
void ColourMap::apply(Rgb* pixels, size_t count) const {
  const std::span row(pixels, count);
  for (Rgb& pixel : row) {
    for (float& value : pixel) value = to_light_(within_one(value));
  }
  for (Rgb& pixel : row) {
    const auto [red, green, blue] = pixel;
    const float gain =
        curve_ == hlg ? hlg_gain_(std::sqrt(within_one(0.2627f * red + 0.678f * green + 0.0593f * blue))) : 1;
    for (size_t i = 0; i < 3; ++i)
      pixel[i] = gain * (to_bt709_[i][0] * red + to_bt709_[i][1] * green + to_bt709_[i][2] * blue);
  }
  for (Rgb& pixel : curve_ == pq || curve_ == hlg ? row : row.first(0)) {
    const float peak = std::max({pixel[0], pixel[1], pixel[2], knee}), excess = peak - knee;
    const float gain = (knee + excess * (1 - knee) / (excess + 1 - knee)) / peak;
    for (float& value : pixel) value *= gain;
  }
  for (Rgb& pixel : row) {
    for (float& value : pixel) value = to_level_(std::sqrt(within_one(value)));
  }
}

}  // namespace clipfeed::pixels
