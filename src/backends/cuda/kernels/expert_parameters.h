#pragma once

#include "matrix_parameters.h"

// What the host passes to the kernels that multiply by stacks of matrices: a layer's experts, or its heads' matrices.
// A stack is one tiled matrix, in which each member starts a new row tile. A *pick* is one expert that one token uses.
namespace ridge::backends::cuda {

inline constexpr int kMaxExperts = 1024;

// The formats that share the kernels with the shortest code.
RIDGE_ANYWHERE constexpr bool is_frequent(Format format) { return is_common(format) || format == Format::kMXFP4; }

// As graph::Routing. A warp has a lane for each pick and for each group.
struct RoutingParams {
  Ptr<const float> logits;
  Ptr<const float> choice_bias, expert_scales;  // may be null
  int32_t stride, experts, used;
  int32_t groups, groups_used, group_terms;
  int32_t sigmoid, renormalise;
  float scale;
  int32_t first_held, held;  // the experts that the stacks have
};

// ---- A few tokens: a matvec for each pick

inline constexpr int kMatvecMaxExperts = 512;
inline constexpr int kMatvecMaxRankedExperts = 256;  // with a choice bias or groups
inline constexpr int kExpertMatvecMaxWarps = 12;
inline constexpr int kExpertMatvecLanes = 16;  // that add up one output's picks

enum class ExpertPhase : int32_t {
  kUp,     // a block has some rows of one pick
  kDown,   // a block has some rows of all of a token's picks, and adds them up
  kHeads,  // as kUp, where pick i is always member i
};

// A stack, of which each token uses `picks` members.
struct Bank {
  MatrixView stack;
  int32_t row_tiles;  // of one member
  int32_t picks;
  int32_t first_block, blocks;
  int32_t warps;  // of one pick
  int32_t columns, slices, slices_per_warp;
  int32_t input_offset, input_step;  // where in a token's row the first pick's columns start, and the next one's
  int32_t output_offset, output_step;
  int32_t output_pairs;  // of rows; any later ones are dropped
  GateKind gate;
};

struct ExpertMatvecParams {
  MatvecParams matvec;  // for its times, input, stream and places in shared memory. It has one token
  RoutingParams routing;
  Bank banks[2];  // the second is a shared expert, or has no picks
  ExpertPhase phase;
  int32_t tokens;
  Ptr<float> output;
  Ptr<const float> residual;       // has the output's stride; may be null
  Ptr<const float> shared_logits;  // the shared expert's score is their sigmoid, or 1 if null
  int32_t output_stride, residual_pairs, shared_logits_stride;
  int32_t passed;  // as in graph::HeadLinear
  // Every load waits behind the weights that are on their way. So a warp fills only some slots before the input is
  // staged, and kDown may leave memory to kUp for a while.
  int32_t early_slots, yield_cycles;
};

// ---- More tokens: a grouped matmul. Each pick has a *place*, and one expert's places are consecutive.

inline constexpr int kPlaceAlignment = 8;  // of an expert's first place
inline constexpr int kTileTokenStep = 16;
inline constexpr int kRouteThreads = 512;
inline constexpr int kCountStride = 16;  // spreads the experts' counters over L2
inline constexpr int kGroupedMaxWarps = 16;

RIDGE_ANYWHERE constexpr int most_tile_tokens(int target) { return target == 90 ? 128 : 64; }

struct alignas(16) Pick {
  int32_t expert;  // its member of the stacks, or -1 if they lack it
  int32_t rank;    // among the expert's picks, in no fixed order
  int32_t place;   // or -1
  float score;
};

// Consecutive places of one expert.
struct alignas(16) TokenTile {
  int32_t expert, first_place, tokens, unused;
};

struct RouteParams {
  RoutingParams routing;
  Ptr<Pick> picks;
  Ptr<uint32_t> counts;       // of each expert's picks, kCountStride apart, and then of blocks. Zero between launches
  Ptr<int32_t> first_places;  // of each expert
  Ptr<TokenTile> tiles;       // the longest first
  Ptr<int32_t> tile_count;
  int32_t tokens, tile_tokens;
};

// For stage_picks, which takes each token to its places.
struct StagePicksParams {
  StageParams stage;
  Ptr<Pick> picks;
  Ptr<const int32_t> first_places;
  int32_t used;
};

// For stage_inner, whose input has a row for each place.
struct StageInnerParams {
  StageParams stage;
  Ptr<const Pick> picks;
  Ptr<const float> ups;  // if not null, the input is their gate
  GateKind gate;
};

// For stage_heads. The input's columns are one head's, less those that pass.
struct StageHeadsParams {
  StageParams stage;
  Ptr<float> output;
  int32_t output_stride, outputs, passed;
  int32_t head_places;
};

// A token tile times as many row tiles as a block has warps.
struct alignas(16) GroupedJob {
  int32_t first_row_tile;  // in the stack
  int32_t row_tiles;
  int32_t first_place;
  int32_t tokens;  // 0 after the block's last job
  int64_t output_offset;
  int32_t first_row;  // in the member
};

struct GroupedParams {
  MatrixView stack;
  Staged staged;
  Ptr<const TokenTile> tiles;  // null for heads, each of which has `head_tokens` tokens in `head_places` places
  Ptr<const int32_t> tile_count;
  Ptr<float> output;  // a row for each place; for heads, for each token
  int32_t heads, head_tokens, head_places, head_outputs;
  int32_t output_stride;
  int32_t rows, row_tiles;  // of one member
  GateKind gate;
  int32_t aligned;  // whether outputs may be written in pairs, to the end of the row tile
  int32_t tile_tokens;
  int32_t reads_once;  // whether few experts have a second tile
  StreamShape stream;
  int32_t stages, control_offset, jobs_offset, jobs;
};

struct MixParams {
  Ptr<const Pick> picks;
  Ptr<const float> terms;     // a row for each place
  Ptr<const float> residual;  // may be null
  Ptr<float> output;
  int32_t used, width, stride;
};

}  // namespace ridge::backends::cuda
