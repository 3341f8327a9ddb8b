// The layer of contractions.c, by cuDNN's fastest algorithm that keeps full precision. Usage: cudnn side images
#include <cudnn.h>

#include "peers.h"

constexpr int CHANNELS = 64;
constexpr cudnnDataType_t data_type = is_double ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;

static cudnnTensorDescriptor_t planes(int images, int side) {
  cudnnTensorDescriptor_t shape;
  CHECK(cudnnCreateTensorDescriptor(&shape));
  CHECK(cudnnSetTensor4dDescriptor(shape, CUDNN_TENSOR_NCHW, data_type, images, CHANNELS, side, side));
  return shape;
}

int main(int argc, char **argv) {
  const int n = argument(argc, argv, 1, 35), images = argument(argc, argv, 2, 2);
  Array in(images * CHANNELS * (n + 2) * (n + 2)), weights(CHANNELS * CHANNELS * 9), out(images * CHANNELS * n * n);
  cudnnHandle_t handle;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t convolution;
  const cudnnTensorDescriptor_t in_shape = planes(images, n + 2), out_shape = planes(images, n);
  CHECK(cudnnCreate(&handle));
  CHECK(cudnnCreateFilterDescriptor(&filter));
  CHECK(cudnnSetFilter4dDescriptor(filter, data_type, CUDNN_TENSOR_NCHW, CHANNELS, CHANNELS, 3, 3));
  CHECK(cudnnCreateConvolutionDescriptor(&convolution));
  CHECK(cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, data_type));
  CHECK(cudnnSetConvolutionMathType(convolution, CUDNN_FMA_MATH));

  cudnnConvolutionFwdAlgoPerf_t trials[2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT], *fastest = trials;
  int count;
  for (int turn = 0; turn < 2; turn++)  // the first also loads the kernels
    CHECK(cudnnFindConvolutionForwardAlgorithm(handle, in_shape, filter, convolution, out_shape,
                                               sizeof trials / sizeof *trials, &count, trials));
  while (fastest < trials + count && (fastest->status || fastest->mathType != CUDNN_FMA_MATH)) fastest++;
  CHECK(fastest == trials + count);
  void *workspace;
  CHECK(cudaMalloc(&workspace, fastest->memory + 1));
  ON_DEVICE("layer", CHECK(cudnnConvolutionForward(handle, &one, in_shape, in, filter, weights, convolution,
                                                   fastest->algo, workspace, fastest->memory, &zero, out_shape, out)));
  fprintf(stderr, "algorithm %d\n", fastest->algo);
  out.print("layer");
}
