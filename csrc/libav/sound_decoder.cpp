#include "libav/sound_decoder.h"

namespace clipfeed::libav {
namespace {

constexpr int most_channels = 64, least_rate = 1000, most_rate = 768'000;

int64_t little_endian(const uint8_t* bytes) {
  return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | int64_t{bytes[3]} << 24;
}

SampleFormat format_of(const Library& av, void* context, const Frame& frame) {
  int64_t rate = 0;
  Layout layout{};
  av.get_number(context, "ar", 0, &rate);
  av.get_layout(context, "ch_layout", 0, &layout);
  const int channels = layout.channels;
  if (layout.order != Layout::in_mask_order) {  // as FFmpeg takes channels without names
    av.clear_layout(&layout);
    av.default_layout(&layout, channels);
  }
  if (rate < least_rate || rate > most_rate || channels < 1 || channels > most_channels) {
    throw FormatError("its sound has " + std::to_string(channels) + " channels at " + std::to_string(rate) +
                      " Hz, past the limits of 64 channels and 1 to 768 kHz");
  }
  return {static_cast<int>(rate), frame.format, layout};
}

void* new_resampler(const Library& av, const SampleFormat& from, int rate, int channels) {
  void* context = nullptr;
  Layout layout{};
  av.default_layout(&layout, channels);
  av.new_resampler(&context, &layout, planar_float, rate, &from.layout, from.type, from.rate, 0, nullptr);
  if (!context) return nullptr;
  // For floats FFmpeg keeps the power and not the level: a mix would pass full scale, and mono lose 3 dB.
  if (from.layout.channels > channels) av.set_option(context, "rematrix_maxval", "1", 0);
  if (from.layout.channels == 1 && channels == 2) av.set_option(context, "rematrix_volume", "sqrt(2)", 0);
  return context;
}

}  // namespace

SoundDecoder::SoundDecoder(const Library& av, const Stream& stream)
    : av_(av), context_(av.new_context(nullptr), av.free_context) {
  const Codec* codec = av.find_decoder_by_id(stream.parameters->codec_id);
  if (!codec) throw FormatError("FFmpeg has no decoder for its audio codec");
  if (av.apply_parameters(context_.get(), stream.parameters) < 0 ||
      av.set_option(context_.get(), "threads", "1", 0) < 0 ||
      av.set_option(context_.get(), "flags2", "+skip_manual", 0) < 0 ||
      av.open(context_.get(), codec, nullptr) < 0)
    throw FormatError("its header is damaged: the decoder for its sound does not open");
}

bool SoundDecoder::decode(const Packet* packet, std::vector<SoundFrame>& frames) {
  if (av_.send(context_.get(), packet) < 0) return false;
  for (;;) {
    Owned<Frame> frame(av_.new_frame(), av_.free_frame);
    const int status = av_.receive(context_.get(), frame.get());
    if (status < 0) return status == again || status == ended;
    const SideData* skip = av_.side_data(frame.get(), SideData::skip_samples);
    const int64_t tail = skip ? little_endian(skip->data + 4) : 0;
    const int64_t samples = frame->samples - (tail <= frame->samples ? tail : 0);
    const SampleFormat format = format_of(av_, context_.get(), *frame.get());
    frames.push_back({std::move(frame), format, samples, skip ? little_endian(skip->data) : 0});
  }
}

Resampler::Resampler(const Library& av, const SampleFormat& from, int rate, int channels, int64_t samples)
    : av_(av),
      context_(new_resampler(av, from, rate, channels), av.free_resampler),
      out_(static_cast<size_t>(channels)) {
  if (av.open_resampler(context_.get()) < 0) {
    throw FormatError("FFmpeg cannot mix its " + std::to_string(from.layout.channels) + " channels to " +
                      std::to_string(channels));
  }
  for (auto& channel : out_) channel.resize(static_cast<size_t>((samples + 1) * rate / from.rate + 2));
}

void Resampler::add(const SoundFrame& sound, int64_t first, int64_t stop) {
  const int channels = sound.format.layout.channels, count = av_.is_planar(sound.format.type) ? channels : 1;
  const uint8_t* planes[most_channels]{};
  for (int i = 0; i < count; ++i)
    planes[i] =
        sound.frame->extended_data[i] + first * av_.sample_size(sound.format.type) * (channels / count);
  convert(planes, stop - first);
}

void Resampler::add_silence(int64_t samples) {
  if (av_.add_silence(context_.get(), static_cast<int>(samples)) < 0) throw std::bad_alloc();
}

std::vector<std::vector<float>> Resampler::finish() {
  convert(nullptr, 0);
  for (auto& channel : out_) channel.resize(filled_);
  return std::move(out_);
}

void Resampler::convert(const uint8_t* const* planes, int64_t samples) {
  float* rooms[most_channels]{};
  for (size_t i = 0; i < out_.size(); ++i) rooms[i] = out_[i].data() + filled_;
  const auto room = static_cast<int>(std::min<size_t>(out_[0].size() - filled_, 1 << 26));
  const int made = av_.resample(context_.get(), rooms, room, planes, static_cast<int>(samples));
  if (made < 0) throw FormatError("FFmpeg cannot resample its sound");
  filled_ += static_cast<size_t>(made);
}

}  // namespace clipfeed::libav
