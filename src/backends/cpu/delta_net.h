#pragma once

#include <vector>

#include "backends/common/step.h"
#include "backends/cpu/cache_pool.h"
#include "backends/cpu/norm.h"
#include "backends/cpu/workers.h"

namespace ridge::backends::cpu {

// A graph::DeltaNet, in two hand-offs: the convolution of each head of q, k and v, then the recurrence of each value
// head. A prompt takes the same recurrence as single tokens do, so chunking never shows in a result.
// A slot holds each value head's state, as strips of [key_dim][kStateColumns] of which the last may be narrower, and
// then the convolution's last inputs as [tap][channel].
class DeltaNetNode {
 public:
  struct Operands {
    const Step& step;
    const float* qkv;
    const float* z;
    const float* beta;
    const float* alpha;
    float* out;
  };

  static ScratchSize scratch_size(const graph::DeltaNet& net, int rows);

  DeltaNetNode(const graph::DeltaNet& net, const CachePool& pool, Workers& workers);

  void run(const Operands& operands);

 private:
  struct Sequence {
    int first_row;
    int rows;
    bool fresh;
    float* slot;
  };

  // The convolved rows of a head, which counts those of q, then of k, then of v.
  float* mixed(const Operands& operands, int head, int first_row) const;
  void convolve(const Operands& operands, const Sequence& sequence, int head) const;
  void recur(const Operands& operands, const Sequence& sequence, int head, int thread) const;
  void run_strips(DeltaStrip strip, float* spare) const;

  graph::DeltaNet net_;
  const CachePool& pool_;
  Workers& workers_;
  int padded_dim_;           // of a value head, in whole strips
  std::vector<float> taps_;  // [tap][channel]
  std::vector<float> decay_;
  std::vector<float> alpha_bias_;
  DecodedNorm norm_;
  std::vector<Sequence> sequences_;
};

}  // namespace ridge::backends::cpu
