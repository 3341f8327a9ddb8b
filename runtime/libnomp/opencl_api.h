/* The part of OpenCL 1.2 that libnomp uses, so that it builds without the headers. Handles are `void *`. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define WAIT_LIST unsigned, const void *, void **
#define INFO unsigned, size_t, void *, size_t *
#define OPENCL_FUNCTIONS(X)                                                                                  \
  X(int, clGetPlatformIDs, unsigned, void **, unsigned *)                                                    \
  X(int, clGetDeviceIDs, void *, uint64_t, unsigned, void **, unsigned *)                                    \
  X(int, clGetDeviceInfo, void *, INFO)                                                                      \
  X(void *, clCreateContext, const intptr_t *, unsigned, void *const *, void *, void *, int *)               \
  X(void *, clCreateCommandQueue, void *, void *, uint64_t, int *)                                           \
  X(void *, clCreateBuffer, void *, uint64_t, size_t, void *, int *)                                         \
  X(void *, clCreateProgramWithSource, void *, unsigned, const char *const *, const size_t *, int *)         \
  X(int, clBuildProgram, void *, unsigned, void *const *, const char *, void *, void *)                      \
  X(int, clGetProgramBuildInfo, void *, void *, INFO)                                                        \
  X(void *, clCreateKernel, void *, const char *, int *)                                                     \
  X(int, clSetKernelArg, void *, unsigned, size_t, const void *)                                             \
  X(int, clEnqueueNDRangeKernel, void *, void *, unsigned, const size_t *, const size_t *, const size_t *,   \
    WAIT_LIST)                                                                                               \
  X(int, clEnqueueWriteBuffer, void *, void *, unsigned, size_t, size_t, const void *, WAIT_LIST)            \
  X(int, clEnqueueReadBuffer, void *, void *, unsigned, size_t, size_t, void *, WAIT_LIST)                   \
  X(int, clEnqueueCopyBuffer, void *, void *, void *, size_t, size_t, size_t, WAIT_LIST)                     \
  X(int, clEnqueueFillBuffer, void *, void *, const void *, size_t, size_t, size_t, WAIT_LIST)               \
  X(void *, clEnqueueMapBuffer, void *, void *, unsigned, uint64_t, size_t, size_t, WAIT_LIST, int *)        \
  X(int, clEnqueueUnmapMemObject, void *, void *, void *, WAIT_LIST)                                         \
  X(int, clWaitForEvents, unsigned, void *const *)                                                           \
  X(int, clGetEventProfilingInfo, void *, INFO)                                                              \
  X(int, clFlush, void *)                                                                                    \
  X(int, clFinish, void *)                                                                                   \
  X(int, clRetainMemObject, void *)                                                                          \
  X(int, clReleaseEvent, void *)                                                                             \
  X(int, clReleaseKernel, void *)                                                                            \
  X(int, clReleaseProgram, void *)                                                                           \
  X(int, clReleaseMemObject, void *)                                                                         \
  X(int, clReleaseCommandQueue, void *)                                                                      \
  X(int, clReleaseContext, void *)

#define OPENCL_CONSTANTS(X)                                                                                  \
  X(CL_DEVICE_TYPE_CPU, 2)                                                                                   \
  X(CL_DEVICE_TYPE_GPU, 4)                                                                                   \
  X(CL_DEVICE_TYPE_ACCELERATOR, 8)                                                                           \
  X(CL_DEVICE_TYPE_ALL, 0xFFFFFFFF)                                                                          \
  X(CL_DEVICE_TYPE, 0x1000)                                                                                  \
  X(CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)                                                                     \
  X(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                                   \
  X(CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)                                                                      \
  X(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                                        \
  X(CL_DEVICE_NAME, 0x102B)                                                                                  \
  X(CL_DEVICE_VENDOR, 0x102C)                                                                                \
  X(CL_DRIVER_VERSION, 0x102D)                                                                               \
  X(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032)                                                                      \
  X(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128)                                                                \
  X(CL_QUEUE_PROFILING_ENABLE, 2)                                                                            \
  X(CL_MEM_READ_WRITE, 1)                                                                                    \
  X(CL_MEM_ALLOC_HOST_PTR, 16)                                                                               \
  X(CL_MAP_READ, 1)                                                                                          \
  X(CL_MAP_WRITE, 2)                                                                                         \
  X(CL_PROGRAM_BUILD_LOG, 0x1183)                                                                            \
  X(CL_PROFILING_COMMAND_START, 0x1282)                                                                      \
  X(CL_PROFILING_COMMAND_END, 0x1283)

#define OPENCL_ERRORS(X)                                                                                     \
  X(CL_DEVICE_NOT_AVAILABLE, -2)                                                                             \
  X(CL_COMPILER_NOT_AVAILABLE, -3)                                                                           \
  X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                                    \
  X(CL_OUT_OF_RESOURCES, -5)                                                                                 \
  X(CL_OUT_OF_HOST_MEMORY, -6)                                                                               \
  X(CL_INVALID_VALUE, -30)                                                                                   \
  X(CL_INVALID_COMMAND_QUEUE, -36)                                                                           \
  X(CL_INVALID_MEM_OBJECT, -38)                                                                              \
  X(CL_INVALID_KERNEL_NAME, -46)                                                                             \
  X(CL_INVALID_ARG_SIZE, -51)                                                                                \
  X(CL_INVALID_KERNEL_ARGS, -52)                                                                             \
  X(CL_INVALID_WORK_GROUP_SIZE, -54)                                                                         \
  X(CL_INVALID_WORK_ITEM_SIZE, -55)                                                                          \
  X(CL_INVALID_BUFFER_SIZE, -61)                                                                             \
  X(CL_INVALID_GLOBAL_WORK_SIZE, -63)

#define AS_OPENCL_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
struct opencl_functions {
  OPENCL_FUNCTIONS(AS_OPENCL_MEMBER)
};

/* Bind to the first loader that has a platform. */
int opencl_bind(struct opencl_functions *functions);
