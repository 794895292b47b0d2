#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/open.h"
#include "engine/engine.h"
#include "engine/placement.h"
#include "graph/cost.h"

namespace ridge::engine {

// A model loaded on its devices, with the engine that runs it.
class Runtime {
 public:
  // Throws UsageError for an option out of range or an unknown lever, and DeviceError if the model does not fit.
  Runtime(models::Model model, const LoadOptions& options);

  Engine& engine() { return *engine_; }
  // For a model that generates nothing, and so leaves the engine idle.
  backends::Program& program() { return *program_; }
  const models::Model& model() const { return model_; }

  // For people, such as "20 layers on cuda:0 (...), 12 on cpu (...)".
  const std::string& description() const { return description_; }
  // What the user should know about the choices made, a sentence each.
  const std::vector<std::string>& notes() const { return notes_; }

  // A part of the model where it runs, for looking into it. Steps go through the engine.
  struct LoadedSegment {
    backends::Backend* backend;
    backends::Program* program;
  };
  // In the order in which a step passes through them.
  const std::vector<LoadedSegment>& segments() const { return segments_; }
  const backends::ProgramOptions& program_options() const { return placement_.options; }
  // Whether a step is submitted before the one ahead of it ends.
  bool pipelined() const { return pipelined_; }

  // Stands for all that the bytes of a cache page depend on, but its tokens. It reads every weight.
  std::string fingerprint() const;

  graph::Cost cost(const graph::StepShape& shape) const;
  // The least time that the devices could take for such a step, or 0 if one has no known limit. The engine is idle.
  double limit_seconds(const graph::StepShape& shape);

 private:
  void open_devices(const LoadOptions& options);

  models::Model model_;
  std::vector<backends::OpenedDevice> devices_;
  Placement placement_;
  std::unique_ptr<backends::Program> program_;
  std::vector<LoadedSegment> segments_;
  bool pipelined_ = false;
  std::unique_ptr<Engine> engine_;
  backends::LeverSet disabled_;
  std::string description_;
  std::vector<std::string> notes_;
};

// What the model's authors recommend, and llama.cpp's defaults where the file says nothing.
backends::Sampling default_sampling(const format::ModelFile& file);

}  // namespace ridge::engine
