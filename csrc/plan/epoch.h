// One epoch's batches for every rank: a pure function of the datasets, the options and what came before.
// A stored loader state names only a position in this plan, so changing its order takes a new state version.
#pragma once

#include "plan/clips.h"
#include "plan/decks.h"
#include "plan/random.h"

namespace clipfeed::plan {

struct Clip {
  uint32_t sample = 0;  // in its own dataset
  uint32_t window = 0;  // counted through all the visits to it
  bool repeat = false;
  uint32_t bucket = 0;
};

// Of a pack.
struct Load {
  double cost = 0, attention = 0;
};

// A part of the epoch that is over: so many steps, on so many ranks.
using Segment = std::pair<uint32_t, uint64_t>;

class Epoch {
 public:
  // What other plans have `seen` of the epoch is left out. With no `ranks`, only `seen()` may be asked.
  Epoch(const std::vector<Dataset>& datasets, Options options, const std::vector<Segment>& finished,
        std::optional<uint32_t> ranks, const Seen* earlier = nullptr);

  // With the `finished` segments.
  Seen seen() const;

  size_t steps() const { return std::min(most_steps_, steps_.size() + decks_.steps()); }
  uint32_t total_clips() const { return clips_.size(); }  // of the whole epoch, with any that are dropped
  uint32_t ranks() const { return ranks_; }
  Batch batch(size_t step, uint32_t rank) const;
  uint32_t size(const Batch& batch) const { return dealer().size(batch); }
  std::vector<Clip> clips(size_t step, uint32_t rank) const;
  Load load(size_t step, uint32_t rank) const { return loads_.at(batch_index(steps_.at(step), rank)); }
  // Of the steps that are listed, without repeats.
  std::vector<uint32_t> clips_by_bucket() const;

  // The steps that are listed, and how many more each bucket has, all with a full batch for every rank.
  std::vector<size_t> listed_steps() const;
  std::vector<uint32_t> full_steps() const;

  // This step and the later ones of its round, whose slots go on with the same videos.
  std::vector<size_t> group(size_t step) const;

  // Samples to try in place of a bad one: up to `count` of its bucket, then up to `count` of the others in
  // its dataset.
  std::vector<uint32_t> stand_ins(size_t step, uint32_t rank, uint32_t slot, uint32_t count) const;

 private:
  // One batch for each rank, from `first`, which serve a step for each window. Tiles have such batches for
  // each of the steps, one set after another.
  struct Round {
    uint32_t first = 0, steps = 1;
    bool tiled = false;
  };
  struct Step {
    uint32_t round = 0, first = 0, window = 0;  // `round` is the round's own `first`
    uint32_t later = 0;                         // steps of the round
    uint32_t number = 0;  // in the epoch, where the decks' steps lie between the listed ones
  };
  // What is being arranged.
  struct Draft {
    Random random;
    std::vector<Round> rounds;
    std::vector<std::vector<uint32_t>> loose;  // by bucket, the clips that go by themselves
  };
  using Group = std::vector<uint32_t>;  // buckets whose batches may share a step

  Dealer dealer() const { return {clips_.buckets(), options_.last_batch, ranks_}; }
  size_t listed_before(size_t step) const;
  const Step* listed(size_t step) const;  // null for a step of the decks
  size_t batch_index(const Step& step, uint32_t rank) const;

  uint32_t bucket_at(const Batch& batch, uint32_t slot) const;

  void leave_out(const Seen& earlier);
  void arrange(uint32_t ranks, uint64_t segment);
  void arrange_packs(uint64_t segment, Random random, size_t least_steps);
  void arrange_batches(Random random);
  void arrange_group(const Group& group, uint32_t windows, Draft& draft);
  void arrange_tiles(uint32_t bucket, Draft& draft);
  void loosen(const Group& group, uint32_t windows, std::vector<Batch>& whole, Draft& draft) const;
  void add_rounds(std::vector<Batch>& batches, uint32_t windows, Draft& draft);
  void add_steps(std::span<const Round> rounds, bool after_decks);
  void stretch(size_t wanted);
  void halve(const std::vector<bool>& chosen);

  Options options_;
  Clips clips_;
  Decks decks_;
  std::vector<bool> seen_;  // by clip, in listed steps
  Seen earlier_;
  std::vector<uint32_t> waived_;  // clips that count as seen, for windows that this plan lacks

  uint32_t ranks_ = 1;
  std::vector<uint32_t> units_;  // each a clip, or the first of a visit's
  std::vector<Batch> batches_;
  std::vector<Load> loads_;  // by batch, if they are packs
  std::vector<Step> steps_;
  size_t most_steps_ = SIZE_MAX;
};

}  // namespace clipfeed::plan
