#pragma once

#include "collectives/library.h"

namespace ridge::collectives {

// The calls of Open MPI 3 to 5 that Ridge makes, as mpi.h declares them. Its handles are pointers, its constants are
// the addresses of exported objects, and a null status is ignored.
struct Mpi {
  using Handle = void*;

  static constexpr int kThreadSerialized = 2;
  static constexpr int kMaxErrorString = 256;

  Mpi() {
    // Its components look for its symbols among the global ones.
    const Library library("libmpi.so.40", "Open MPI", RTLD_GLOBAL);
    library.bind(world, "ompi_mpi_comm_world");
    library.bind(byte, "ompi_mpi_byte");
    library.bind(errors_return, "ompi_mpi_errors_return");
    library.bind(init_thread, "MPI_Init_thread");
    library.bind(finalize, "MPI_Finalize");
    library.bind(set_errhandler, "MPI_Comm_set_errhandler");
    library.bind(error_string, "MPI_Error_string");
    library.bind(comm_rank, "MPI_Comm_rank");
    library.bind(comm_size, "MPI_Comm_size");
    library.bind(isend, "MPI_Isend");
    library.bind(irecv, "MPI_Irecv");
    library.bind(testall, "MPI_Testall");
    library.bind(cancel, "MPI_Cancel");
  }

  Handle world, byte, errors_return;
  int (*init_thread)(int*, char***, int required, int* provided);
  int (*finalize)();
  int (*set_errhandler)(Handle communicator, Handle handler);
  int (*error_string)(int code, char* text, int* length);
  int (*comm_rank)(Handle, int*);
  int (*comm_size)(Handle, int*);
  int (*isend)(const void*, int count, Handle type, int to, int tag, Handle communicator, Handle* request);
  int (*irecv)(void*, int count, Handle type, int from, int tag, Handle communicator, Handle* request);
  int (*testall)(int count, Handle* requests, int* done, void* statuses);
  int (*cancel)(Handle* request);
};

}  // namespace ridge::collectives
