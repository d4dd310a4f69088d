// What the video targets ask of a track whose frames have been numbered.
#pragma once

#include <cmath>
#include <set>

#include "media/references.h"
#include "mp4/writer.h"
#include "require.h"

namespace clipfeed {

inline void check_window(const media::Track& track, media::PacketReader& reader,
                         const std::vector<uint32_t>& frames, bool strict) {
  std::multiset<uint32_t> planned;
  for (const media::Slice& slice : media::plan_slices(track, reader, frames, strict)) {
    require(!slice.packets.empty() && slice.display_indices.size() == slice.packets.size(),
            "each packet has a display index");
    for (const auto& [display_index, shown] : slice.wanted) {
      require(display_index < slice.packets.size(), "a wanted picture is in its slice");
      planned.insert(shown.begin(), shown.end());
    }
    if (const auto needed = media::needed_parts(track.coding, reader, slice)) {
      for (size_t i = 0; i < slice.packets.size(); ++i) {
        require(!needed->at(i).empty() || !slice.wanted.contains(slice.display_indices[i]),
                "a wanted frame is kept");
        for (const media::Extent& part : needed->at(i))
          require(part.offset + part.size <= reader.read(slice.packets[i]).size(),
                  "a part lies in its packet");
      }
    }
    if (!track.coding.has_units()) continue;
    const mp4::SliceFile file = mp4::write_slice(track, reader, slice);
    require(file.first_display_index + slice.packets.size() <= file.pictures,
            "the file holds the whole slice");
  }
  require(std::ranges::equal(planned, std::set(frames.begin(), frames.end())), "each frame is planned once");
}

inline void check_windows(const media::Track& track, media::PacketReader& reader) {
  require(!track.frames.empty() && track.times.size() == track.frames.size(), "each frame has a time");
  require(std::ranges::is_sorted(track.times) && std::isfinite(track.duration), "time runs forwards");
  media::keyframes(track);
  const auto last = static_cast<uint32_t>(track.frames.size() - 1);
  const std::vector<uint32_t> windows[] = {{0}, {last}, {last / 2, last / 3, last / 2, last - last / 4}};
  bool strict = false;
  for (const auto& frames : windows) {
    try {
      check_window(track, reader, frames, strict = !strict);
    } catch (const FormatError&) {
      // Damage in one window leaves the others to be read.
    }
  }
}

}  // namespace clipfeed
