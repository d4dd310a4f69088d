// The steps of the buckets that take every start. There are too many to list, so each is computed on demand.
//
// A bucket's clips lie in a deck, whose order does not depend on the ranks. A full step takes a full batch
// for each rank from the top of one deck, so what has been seen of a deck is one number. The clips at the
// bottom that fill no step are loose: `Epoch` lists them like any others.
#pragma once

#include <optional>

#include "plan/clips.h"

namespace clipfeed::plan {

class Decks {
 public:
  Decks(const Clips& clips, const Options& options);

  // Cuts what is left into full steps for so many ranks.
  void arrange(uint32_t ranks);
  // Removes the clips of the first `steps`. It must then be arranged again.
  void take(uint32_t steps);

  uint32_t steps() const { return steps_; }
  // By bucket, how many of the first `steps` are its own.
  std::vector<uint32_t> shares(uint32_t steps, size_t buckets) const;
  void mark_taken(const Clips& clips, std::vector<bool>& seen) const;
  // Its `begin` is a place in the bucket's deck.
  Batch batch(uint32_t step, uint32_t rank) const;
  uint32_t clip(const Clips& clips, uint32_t bucket, uint32_t place) const;
  std::vector<uint32_t> loose(const Clips& clips, uint32_t bucket) const;

 private:
  struct Deck {
    uint32_t bucket = 0, batch_size = 1;
    std::vector<uint32_t> firsts{0};       // of each of the bucket's members before shuffling, then the size
    std::optional<uint64_t> key;           // none: in order
    uint32_t top = 0, end = 0, steps = 0;  // the full steps hold the places in [top, end)
  };
  const Deck& deck_of(uint32_t bucket) const;

  std::vector<Deck> decks_;  // by rising bucket
  uint32_t ranks_ = 1, steps_ = 0;
};

}  // namespace clipfeed::plan
