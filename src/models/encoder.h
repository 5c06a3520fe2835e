#pragma once

#include <cstddef>

#include "models/layer_reader.h"

// What the encoders share.
namespace dunnock::models {

/// The names of the settings that every encoder has.
struct EncoderNames {
  Name width;
  Name heads;
  Name hidden;
  Name epsilon;
};

/// Reads the parts of a post-norm encoder, and puts them together in the order in which they run.
class EncoderReader {
 public:
  EncoderReader(Reader& reader, const EncoderNames& names);

  /// The embeddings of tokens and types, with the norm that follows them, and no layers yet.
  Description start(const char* norm_name) const;
  /// Each of the two norms follows one half of the layer.
  void add_layer(Description& model, Attention attention, const Name& first_norm, FeedForward feed_forward,
                 const Name& second_norm) const;

  std::size_t width() const { return width_; }
  const Heads& heads() const { return heads_; }
  std::size_t hidden() const { return hidden_; }

 private:
  Norm norm(const Name& name) const;

  Reader& reader_;
  std::size_t width_;
  Heads heads_;
  std::size_t hidden_;
  float epsilon_;
};

struct BertStyle {
  std::size_t first_position = 0;  ///< The row of a folder's position embedding at which a text starts.
  const char* pooler = nullptr;    ///< The two layers of a cross-encoder's classifier.
  const char* classifier = nullptr;
};

/// Learned positions, and a feed-forward network without a gate.
Description read_bert(Reader& reader, const BertStyle& style);

}  // namespace dunnock::models
