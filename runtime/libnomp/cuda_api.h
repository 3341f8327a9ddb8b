/* The part of the CUDA driver API that libnomp uses, so that it builds without the toolkit.
   Handles are `void *`, and every function returns a CUresult. */
#pragma once

#include <stddef.h>

typedef unsigned long long device_address;

#define CUDA_FUNCTIONS(X)                                                                                    \
  X(cuInit, unsigned)                                                                                        \
  X(cuGetErrorString, int, const char **)                                                                    \
  X(cuDriverGetVersion, int *)                                                                               \
  X(cuDeviceGetCount, int *)                                                                                 \
  X(cuDeviceGet, int *, int)                                                                                 \
  X(cuDeviceGetName, char *, int, int)                                                                       \
  X(cuDeviceGetAttribute, int *, int, int)                                                                   \
  X(cuDevicePrimaryCtxRetain, void **, int)                                                                  \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                       \
  X(cuCtxGetCurrent, void **)                                                                                \
  X(cuCtxSetCurrent, void *)                                                                                 \
  X(cuStreamCreate, void **, unsigned)                                                                       \
  X(cuStreamSynchronize, void *)                                                                             \
  X(cuStreamDestroy_v2, void *)                                                                              \
  X(cuEventCreate, void **, unsigned)                                                                        \
  X(cuEventRecord, void *, void *)                                                                           \
  X(cuEventSynchronize, void *)                                                                              \
  X(cuEventElapsedTime, float *, void *, void *)                                                             \
  X(cuEventDestroy_v2, void *)                                                                               \
  X(cuMemAlloc_v2, device_address *, size_t)                                                                 \
  X(cuMemGetInfo_v2, size_t *, size_t *)                                                                     \
  X(cuMemFree_v2, device_address)                                                                            \
  X(cuMemHostAlloc, void **, size_t, unsigned)                                                               \
  X(cuMemHostGetDevicePointer_v2, device_address *, void *, unsigned)                                        \
  X(cuMemFreeHost, void *)                                                                                   \
  X(cuPointerGetAttributes, unsigned, int *, void **, device_address)                                        \
  X(cuMemsetD8Async, device_address, unsigned char, size_t, void *)                                          \
  X(cuMemcpyHtoDAsync_v2, device_address, const void *, size_t, void *)                                      \
  X(cuMemcpyDtoHAsync_v2, void *, device_address, size_t, void *)                                            \
  X(cuMemcpyDtoDAsync_v2, device_address, device_address, size_t, void *)                                    \
  X(cuModuleLoadData, void **, const void *)                                                                 \
  X(cuModuleGetFunction, void **, void *, const char *)                                                      \
  X(cuFuncSetAttribute, void *, int, int)                                                                    \
  X(cuModuleUnload, void *)                                                                                  \
  X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,    \
    void **, void **)

/* Drivers for CUDA 11 lack these. */
#define CUDA_12_FUNCTIONS(X) X(cuCtxGetId, void *, unsigned long long *)

/* Without these, a loop's launches are made one by one. */
#define CUDA_GRAPH_FUNCTIONS(X)                                                                              \
  X(cuStreamBeginCapture_v2, void *, int)                                                                    \
  X(cuStreamEndCapture, void *, void **)                                                                     \
  X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                                        \
  X(cuGraphDestroy, void *)                                                                                  \
  X(cuGraphLaunch, void *, void *)                                                                           \
  X(cuGraphExecDestroy, void *)

#define CUDA_CONSTANTS(X)                                                                                    \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                                                            \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                               \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)                                                      \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                            \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                        \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                        \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                                      \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                                     \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                                                      \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                                  \
  X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                                               \
  X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                                                     \
  X(CU_MEMORYTYPE_DEVICE, 2)                                                                                 \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                                    \
  X(CU_STREAM_DEFAULT, 0)                                                                                    \
  X(CU_STREAM_NON_BLOCKING, 1)                                                                               \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                                       \
  X(CU_EVENT_DEFAULT, 0)                                                                                     \
  X(CU_EVENT_DISABLE_TIMING, 2)                                                                              \
  X(CU_MEMHOSTALLOC_DEVICEMAP, 2)
