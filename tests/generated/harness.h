/* The host's side of a generated program: it makes data, and prints results as `label=value` words. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For kernels to use. */
static inline int clamp(int v, int lo, int hi) { if (v < lo) return lo; if (v > hi) return hi; return v; }
static inline unsigned mix(unsigned v) { v ^= v >> 7; v *= 2654435761u; return v ^ (v >> 11); }
static inline int bits(unsigned v) { int count = 0; while (v) { count += v & 1; v >>= 1; } return count; }
static inline double lower(double a, double b) { return a < b ? a : b; }
static inline void order(int *a, int *b) { if (*a <= *b) return; int t = *a; *a = *b; *b = t; }
struct cell { char tag; double v[2]; int k; };

enum kind { INTEGER, REAL, BOOLEAN, CELL };
static unsigned long state = 1, digest;

static int draw(void) {
  state = state * 6364136223846793005UL + 1442695040888963407UL;
  return (int)(state >> 56) - 100;
}

/* Never freed, so a program cannot meet a mapping that an earlier one left behind. */
static void *make(long count, size_t size, enum kind kind) {
  char *array = calloc(count + 1, size);
  for (char *at = array; at < array + count * size; at += size) {
    long value = kind == BOOLEAN ? draw() & 1 : draw();
    if (kind == CELL) *(struct cell *)at = (struct cell){1, {value / 4.0, value ^ 5}, draw()};
    else if (kind == REAL && size == sizeof(float)) *(float *)at = value;
    else if (kind == REAL) *(double *)at = value;
    else memcpy(at, &value, size);
  }
  return array;
}

static void digest_integer(unsigned long value) { digest = (digest ^ digest >> 29 ^ value) * 1099511628211UL + 1; }

/* All NaNs count as one value, and so do both zeros. */
static double canonical(double value) { return value == value ? value + 0.0 : NAN; }

static void digest_real(double value) {
  union { double real; unsigned long pattern; } each = {canonical(value)};
  digest_integer(each.pattern);
}

static void show_integer(const char *label, long value) { printf(" %s=%ld", label, value); }
static void show_real(const char *label, double value) { printf(" %s=%.17g", label, canonical(value)); }
static void show_digest(const char *label) { printf(" %s=#%lx", label, digest); digest = 0; }

static void show_array(const char *label, const void *array, long count, size_t size, enum kind kind) {
  for (const char *at = array; count--; at += size) {
    unsigned long value = 0;
    if (kind == CELL) {
      const struct cell *cell = (const void *)at;
      digest_integer(cell->tag), digest_integer(cell->k), digest_real(cell->v[0]), digest_real(cell->v[1]);
    } else if (kind == REAL) digest_real(size == sizeof(float) ? *(const float *)at : *(const double *)at);
    else memcpy(&value, at, size), digest_integer(value);
  }
  show_digest(label);
}
