#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "backends/cpu/pass.h"

namespace dunnock::cpu {

/// The slots up to the start of the second text.
std::span<const Slot> first_text(std::span<const Slot> slots);

/// Cuts a bidirectional model's batch into passes of whole texts.
///
/// An encoder's matrices are small, so threads that share one pass spend much of their time waiting for each other.
/// Where the texts can be dealt out evenly, each thread runs passes of its own.
class TextBatch {
 public:
  /// `shared` runs on all of the machine's threads.
  TextBatch(Machine& machine, Pass& shared, const backends::Program& program, Weights& weights, base::Isa isa);

  void run(std::span<const Slot> slots);

 private:
  struct Worker {
    Worker(const backends::Program& program, Weights& weights, base::Isa isa)
        : machine(1, isa), pass(machine, program, weights) {}

    Machine machine;
    Pass pass;
    std::vector<Slot> slots;
  };

  /// Gives each text to the worker that has least so far. Returns whether that is worth running.
  bool deal(std::span<const Slot> slots);

  Machine& machine_;
  Pass& shared_;
  std::deque<Worker> workers_;
};

}  // namespace dunnock::cpu
