// The constants of the cost model, each shared by every model. tools/performance/refit.py rewrites the numbers.
// Times are in cycles unless a comment says otherwise. Hopper, Ampere and Turing name sets of kernels.

// Any kernel
RIDGE_CONSTANT(kSmallOverlapped, 2950)  // a small kernel under dependent launch
RIDGE_CONSTANT(kSmallAlone, 4250)  // and without it
RIDGE_CONSTANT(kRowTraffic, 1.1)  // its activations, as a multiple of their time at the read rate
RIDGE_CONSTANT(kStepQueued, 8.09)  // microseconds to begin a step that was queued behind another
RIDGE_CONSTANT(kStepAwaited, 16.9)  // and one that the host waited to submit
RIDGE_CONSTANT(kStepRow, 0.0371)  // microseconds of the host's for each row of that one

// matvec
RIDGE_CONSTANT(kMatvecOverlapped, 3890)
RIDGE_CONSTANT(kMatvecAlone, 6970)
RIDGE_CONSTANT(kMatvecSeveral, 858)  // more than one token
RIDGE_CONSTANT(kMatvecStage, 123)  // a warp stages one slice of one token
RIDGE_CONSTANT(kMatvecSplit, 3270)  // blocks add up their splits
RIDGE_CONSTANT(kMatvecPrefetch, 0.271)  // the share of its rings that fills while memory would idle
RIDGE_CONSTANT(kMatvecInteger, 53.9)  // an SM multiplies a slice of codes in integers
RIDGE_CONSTANT(kMatvecHalf, 75.7)  // or in f16
RIDGE_CONSTANT(kMatvecHighBits, 23.5)  // more, for codes of 3, 5 or 6 bits
RIDGE_CONSTANT(kMatvecUnpaced, 3150)  // attention has more blocks than SMs, so later kernels crowd some SMs
RIDGE_CONSTANT(kMatvecUnpacedSlice, 48.3)  // and each slice takes this much more
RIDGE_CONSTANT(kMatvecAmpereByte, 0.0458)  // an SM copies a byte to shared memory
RIDGE_CONSTANT(kMatvecTuringByte, 0.138)

// stage and matmul
RIDGE_CONSTANT(kStageOverlapped, 6330)
RIDGE_CONSTANT(kStageAlone, 8440)
RIDGE_CONSTANT(kStageByte, 0.0283)  // of one token
RIDGE_CONSTANT(kMatmulStart, 534)
RIDGE_CONSTANT(kMatmulWave, 2060)
RIDGE_CONSTANT(kMatmulWaveToken, 67.6)
RIDGE_CONSTANT(kMatmulGate, 2.11)  // a warp gates one token's sums
RIDGE_CONSTANT(kMatmulResidual, 6.49)  // or adds its residual
RIDGE_CONSTANT(kMatmulWgmma, 0.462)  // a slice, beyond what the tensor limit gives, in its times at Hopper's rate
RIDGE_CONSTANT(kMatmulMma, 2.64)
RIDGE_CONSTANT(kMatmulInt8, 4.36)
RIDGE_CONSTANT(kMatmulInt8Unpack, 37.1)  // a warp's slice
RIDGE_CONSTANT(kMatmulHighBits, 15.3)
RIDGE_CONSTANT(kMatmulCrowded, 117)  // dependent launch spreads a partial wave unevenly
RIDGE_CONSTANT(kMatmulHopperSlice, 948)  // latency of a slice in one wave
RIDGE_CONSTANT(kMatmulAmpereSlice, 634)
RIDGE_CONSTANT(kMatmulTuringSlice, 2370)
RIDGE_CONSTANT(kMatmulCopyByte, 0.0132)  // an SM copies a byte from L2 without bulk copies
RIDGE_CONSTANT(kMatmulHotByte, 0.00884)  // a long step runs at the power limit: the clock lost to a byte from L2

// attend_decode
RIDGE_CONSTANT(kDecodeOverlapped, 4400)
RIDGE_CONSTANT(kDecodeAlone, 6790)
RIDGE_CONSTANT(kDecodeBehindWeights, 0.315)  // the share of the weights in flight that its loads queue behind
RIDGE_CONSTANT(kDecodeRotate, 975)  // a warp rotates 64 columns
RIDGE_CONSTANT(kDecodeWave, 621)  // each further wave, beyond what memory hides
RIDGE_CONSTANT(kDecodeWaveLatency, 5840)  // and what it can hide
RIDGE_CONSTANT(kDecodeChunk, 2560)  // a warp's further chunks
RIDGE_CONSTANT(kDecodeByte, 0.0397)  // an SM takes in a byte
RIDGE_CONSTANT(kDecodeSplit, 4250)
RIDGE_CONSTANT(kDecodeBlend, 100)  // a thread takes in one split

// rotate_store and attend_prefill
RIDGE_CONSTANT(kRotateStart, 4620)
RIDGE_CONSTANT(kRotateHead, 367)
RIDGE_CONSTANT(kPrefillStart, 2510)
RIDGE_CONSTANT(kPrefillColumns, 7430)  // for each 64 of a head
RIDGE_CONSTANT(kPrefillWave, 1190)  // likewise
RIDGE_CONSTANT(kPrefillWgmma, 0.514)  // a page, as for kMatmulWgmma
RIDGE_CONSTANT(kPrefillMma, 3)
RIDGE_CONSTANT(kPrefillSoftmax, 115)  // a warp's page
RIDGE_CONSTANT(kPrefillWidePage, 3660)  // heads of 256 take a page in four parts
RIDGE_CONSTANT(kPrefillHot, 0.428)  // the clock lost to tensor work, at the power limit

// Block types whose codes are looked up: more for each slice, as for kMatvecHighBits and kMatmulHighBits
RIDGE_CONSTANT(kLevelsMatvec, 52)
RIDGE_CONSTANT(kLevelsMatmul, 72.8)
RIDGE_CONSTANT(kCodebookMatvec, 52.6)
RIDGE_CONSTANT(kCodebookMatmul, 102)

// Experts, and a matrix for each head
RIDGE_CONSTANT(kExpertOverlapped, 7190)
RIDGE_CONSTANT(kExpertAlone, 8000)
RIDGE_CONSTANT(kExpertRouted, 6850)  // it routes before it knows which weights to fetch
RIDGE_CONSTANT(kExpertSlice, 83.1)  // an SM multiplies a slice by one token
RIDGE_CONSTANT(kRoute, 9170)
RIDGE_CONSTANT(kRoutePick, 503)
RIDGE_CONSTANT(kGroupedStart, 9660)
RIDGE_CONSTANT(kGroupedByte, 0.811)  // as a multiple of the time at the read rate
RIDGE_CONSTANT(kGroupedSlice, 99.8)  // a warp's slice, for a tile of any size
RIDGE_CONSTANT(kGroupedToken, 0.911)  // and for each of its tokens
RIDGE_CONSTANT(kGroupedStore, 4.5)  // a warp stores one token's sums

// Delta nets
RIDGE_CONSTANT(kDeltaOverlapped, 7060)
RIDGE_CONSTANT(kDeltaAlone, 9000)
RIDGE_CONSTANT(kDeltaState, 1.17)  // as a multiple of the time at the read rate
RIDGE_CONSTANT(kDeltaTurn, 1590)  // each further head that an SM takes
RIDGE_CONSTANT(kDeltaRow, 1270)  // and each further row of one
RIDGE_CONSTANT(kPrepareStart, 49100)
RIDGE_CONSTANT(kPrepareBlock, 539)
RIDGE_CONSTANT(kScanStart, 6030)
RIDGE_CONSTANT(kScanChunk, 5410)

// pick_token
RIDGE_CONSTANT(kPick, 32000)
RIDGE_CONSTANT(kPickWave, 22400)

// The CPU backend. Each but the first is a multiple of the time at the probed rate.
RIDGE_CONSTANT(kCpuNode, 0.129)  // microseconds
RIDGE_CONSTANT(kCpuRows, 9.02)
RIDGE_CONSTANT(kCpuInt8, 1.47)
RIDGE_CONSTANT(kCpuUnpack, 16.5)  // a weight, as so many operations
RIDGE_CONSTANT(kCpuFloat, 1.5)
RIDGE_CONSTANT(kCpuAttention, 1.95)
RIDGE_CONSTANT(kCpuSample, 386)
