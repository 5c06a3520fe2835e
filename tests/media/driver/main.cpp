// Lets tests/python/test_media_files.py see each stage of preprocessing. It prints a line of sizes, and then the
// values.
//
//   media_driver header|decode FILE
//   media_driver resize FILE WIDTH HEIGHT FILTER
//   media_driver patches FILE idefics3|gemma3|gemma4|qwen
//   media_driver resample FILE RATE
//   media_driver mel FILE plain|htk|difference

#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "dunnock/error.h"
#include "dunnock/media.h"
#include "media/files.h"
#include "media/mel.h"
#include "media/patches.h"

namespace {

using namespace dunnock::media;

template <class Value>
void print(std::size_t first, std::size_t second, const std::vector<Value>& values) {
  std::cout << first << ' ' << second << '\n';
  std::cout.write(reinterpret_cast<const char*>(values.data()),
                  static_cast<std::streamsize>(values.size() * sizeof(Value)));
}

PictureSettings picture_settings(const std::string& model) {
  if (model == "gemma4") return {.fit = FitTokens{}, .channels_last = true};
  PictureSettings settings = {.fit = FitTiles{}, .mean = {0.5, 0.5, 0.5}, .deviation = {0.5, 0.5, 0.5}};
  if (model == "idefics3") {
    settings.filter = Filter::lanczos;
  } else if (model == "gemma3") {
    settings.fit = FitSize{};
    settings.filter = Filter::bilinear;
    settings.patch_size = 14;
  } else {
    settings.fit = FitArea{.max_pixels = 400'000};
    settings.merge_size = settings.repeats = 2;
  }
  return settings;
}

void show_picture(const std::vector<std::string>& words, const dunnock::Media& file) {
  Picture picture = decode_picture(file.bytes(), words[1]);
  if (picture.size != picture_size(file.bytes(), words[1])) std::cerr << "the header gives another size\n";
  if (words[0] == "patches") {
    const PictureSettings settings = picture_settings(words.at(2));
    std::vector<float> all;
    for (const Picture& view : make_views(picture, settings)) {
      const std::vector<float> patches = make_patches(view, settings);
      all.insert(all.end(), patches.begin(), patches.end());
    }
    const Size grid = lay_out(picture.size, settings).grid;
    print(grid.height, grid.width, all);
    return;
  }
  if (words[0] == "resize") {
    const std::map<std::string, Filter> filters = {
        {"bilinear", Filter::bilinear}, {"bicubic", Filter::bicubic}, {"lanczos", Filter::lanczos}};
    picture = resize(picture, {std::stoul(words.at(2)), std::stoul(words.at(3))}, filters.at(words.at(4)));
  }
  print(picture.size.height, picture.size.width, picture.rgb);
}

void show_sound(const std::vector<std::string>& words, const dunnock::Media& file) {
  Sound sound = decode_sound(file.bytes(), words[1]);
  const SoundLength length = sound_length(file.bytes(), words[1]);
  if (words[0] == "mel") {
    MelSettings settings;
    if (words.at(2) != "plain") {
      settings = {.preemphasis = 0.97, .htk_preemphasis = words[2] == "htk", .input_scale = 2};
      settings.mean.assign(settings.bins, -1);
      settings.deviation.assign(settings.bins, 3);
    }
    print(count_frames(length.samples, length.rate, settings), settings.bins, mel_features(sound, settings));
    return;
  }
  if (words[0] == "resample") sound = resample(sound, std::stoul(words.at(2)));
  print(resampled_length(length.samples, length.rate, sound.rate), sound.rate, sound.samples);
}

}  // namespace

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  const auto file = dunnock::Media::from_file(words.at(1));
  if (words[0] == "header") {
    std::cout << file.mime_type() << '\n';
  } else if (file.kind() == dunnock::MediaKind::image) {
    show_picture(words, file);
  } else {
    show_sound(words, file);
  }
  return 0;
} catch (const dunnock::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
