// Puts clips of any shapes into packs that fill a budget, and levels the packs of one step.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace clipfeed::plan {

struct Item {
  uint32_t clip = 0, cost = 1, tokens = 1;

  double attention() const { return static_cast<double>(tokens) * tokens; }
};

using Pack = std::vector<Item>;

double attention_of(std::span<const Item> pack);

// Moves the items a little, so that each pack is a run of them. Gives each pack's end. The last may be short.
std::vector<uint32_t> fill_packs(std::span<Item> items, uint32_t budget);

// Halves the packs that cost the most attention, until there are `wanted` or each holds one clip.
void split_packs(std::vector<Pack>& packs, size_t wanted);

// Whether packs of these attention costs can share a step as they are.
bool is_level(double least, double mean, double most);

// Shares the clips of two packs between them, so that their attention costs are as near as can be.
void level_pair(Pack& one, Pack& other, int64_t budget);

// Exchanges clips among the packs of a step until they are level, as far as their clips allow.
void level_packs(std::span<Pack> packs, uint32_t budget);

}  // namespace clipfeed::plan
