// parallel: bits packing
#include <stdint.h>
#include "check.h"

struct bits { unsigned low : 3; int middle : 11; char between; unsigned : 0; uint64_t wide : 40; _Bool on : 1; };
struct __attribute__((packed)) tight { char tag; int value; short rest; };
struct spaced { char tag; int value __attribute__((aligned(16))); _Alignas(8) char last; };
#pragma pack(push, 2)
typedef struct { char tag; double value; union { int whole; short halves[2]; }; } paired;
#pragma pack(pop)

int main(void) {
  static struct bits bits[N];
  static struct tight tight[N];
  static struct spaced spaced[N];
  static paired pairs[N];
  for (int i = 0; i < N; i++) {
    bits[i] = (struct bits){i % 8, 40 * i - 500, 'x', 1ULL << (i + 15), i % 2};
    tight[i].value = spaced[i].value = pairs[i].whole = 70000 * i;
  }
#pragma nomp update(to: out, bits, tight, spaced, pairs)
#pragma nomp for name("bits")
  for (int i = 0; i < N; i++) {
    bits[i].low += 5;
    bits[i].middle *= 3;
    bits[i].on = i & 4;
    out[i] = (bits[i].low - 8) / 2 + bits[i].middle * 10L + (long)bits[i].wide + bits[i].on + bits[i].between;
  }
  show("bits");
#pragma nomp for name("packing")
  for (int i = 0; i < N; i++) {
    tight[i].rest = (short)i;
    spaced[i].last = (char)i;
    pairs[i].value = tight[i].value + spaced[i].value + pairs[i].halves[1];
    out[i] = sizeof(struct tight) + 100 * sizeof(struct spaced) + 10000 * sizeof(paired);
  }
  show("packing");
#pragma nomp update(from: bits, tight, spaced, pairs)
  printf("%d %d %d %d %d %.1f\n", bits[9].low, bits[23].middle, bits[5].on, tight[7].rest, spaced[8].last, pairs[9].value);
  return 0;
}
