#pragma once

#include <memory>
#include <string>

#include "capi/boundary.h"
#include "server/models.h"

// A server's one pinned model, without the HTTP.
struct ridge_model {
  std::shared_ptr<ridge::server::Models> models;  // shared with the open streams
  ridge_info info{};
  // What `info` points to.
  ridge::server::ModelFacts facts;
  std::string device;
  std::string notes;
};

namespace ridge::capi {

// Loads the model again if its device has failed.
inline server::Lease lease_of(const ridge_model* model) { return required(model, "model")->models->acquire({}); }

}  // namespace ridge::capi
