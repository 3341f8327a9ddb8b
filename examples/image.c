// Smooths an 8-bit image, and counts its shades. Usage: image [height] [radius]
#include "example.h"

static inline int clamp(int v, int last) { return v < 0 ? 0 : v > last ? last : v; }

static void smooth(int height, int width, int radius, unsigned char *out, const unsigned char *in) {
  KERNEL(name("smooth"), convolve(y, x, dy, dx))
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) {
      int sum = 0;
      for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++) sum += in[clamp(y + dy, height - 1) * width + clamp(x + dx, width - 1)];
      out[y * width + x] = sum / ((2 * radius + 1) * (2 * radius + 1));
    }
}

static void count_shades(int pixels, const unsigned char *image, unsigned *count) {
  for (int shade = 0; shade < 256; shade++) count[shade] = 0;
  KERNEL(name("shades") reduce(count[0, 256], "+"), histogram(i))
  for (int i = 0; i < pixels; i++) count[image[i]]++;
}

int main(int argc, char **argv) {
  const int height = argument(argc, argv, 1, 203), radius = argument(argc, argv, 2, 2);
  const int width = 2 * height + 1, pixels = height * width;
  unsigned char *in = malloc(pixels), *out = malloc(pixels);
  unsigned count[256];
  for (int i = 0; i < pixels; i++) in[i] = random_bits();
#pragma nomp update(to: in[0, pixels])
#pragma nomp update(alloc: out[0, pixels])
  TIMED("smooth", smooth(height, width, radius, out, in));
  TIMED("shades", count_shades(pixels, out, count));
#pragma nomp update(from: out[0, pixels])
  unsigned long image_sum = 0, count_sum = 0;
  for (int i = 0; i < pixels; i++) image_sum += (1 + i % 101) * out[i];
  for (int shade = 0; shade < 256; shade++) count_sum += (1ul + shade * shade) * count[shade];
  printf("smooth %lu\nshades %lu\n", image_sum, count_sum);
}
