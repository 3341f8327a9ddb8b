// Each channel's variance is reduced while its mean, in the same array element, is read.
#include <stdio.h>

#define N 20000
struct image {
  struct {
    double mean, variance;
  } channel[3];
};
static double pixels[3][N];

static void spread(struct image *image, int c) {
#pragma nomp for reduce("image->channel[c].variance", "+")
  for (int i = 0; i < N; i++) {
    double gap = pixels[c][i] - image->channel[c].mean;
    image->channel[c].variance += gap * gap;
  }
}

int main(void) {
  struct image image = {{{1, 0}, {2, 0}, {3, 0}}};
  for (int i = 0; i < 3 * N; i++)
    pixels[i / N][i % N] = i % 5;
#pragma nomp update(to: pixels)
  for (int c = 0; c < 3; c++) {
    spread(&image, c);
    printf("%g\n", image.channel[c].variance);
  }
  return 0;
}
