#pragma once

#include "gpu/device.h"

// ridge_kernels() in cmake/Kernels.cmake lists a folder's kernels as calls of RIDGE_IMAGE. One source file includes
// that list twice: at file scope as RIDGE_EMBED_IMAGE, and then as RIDGE_LIST_IMAGE to initialise some KernelImages.
// The compiler does not read the embedded files, so only that function knows when to compile such a source again.
namespace ridge::gpu {

struct KernelImage {
  int target = 0;  // 75, 80 or 90
  ModuleImage module;
};

}  // namespace ridge::gpu

#define RIDGE_EMBED_FILE(symbol, path)                                                                        \
  asm(".pushsection .rodata\n.balign 64\n" #symbol ":\n.incbin \"" path "\"\n" #symbol "_end:\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char symbol[], symbol##_end[];  // NOLINT

#define RIDGE_EMBED_IMAGE(symbol, name, target, stem) \
  RIDGE_EMBED_FILE(symbol##_ptx, stem ".ptx") RIDGE_EMBED_FILE(symbol##_cubin, stem ".cubin")

#define RIDGE_LIST_IMAGE(symbol, name, target, stem) \
  {target, {name, {symbol##_ptx, symbol##_ptx_end}, std::as_bytes(std::span(symbol##_cubin, symbol##_cubin_end))}},
