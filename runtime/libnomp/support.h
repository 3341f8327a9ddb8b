/* Errors, text, hashing and threads: what every part of libnomp uses.
   Functions that can fail return 0 or the negative number that `fail` gave them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include "nomp-aux.h"
#include "nomp.h"
#include "nomp_directives.h"
#include "nomp_pragma.h"
#include "nomp_watch.h"
#pragma GCC visibility pop

#define PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define TRY(call)                                                                                            \
  do {                                                                                                       \
    int try_status = (call);                                                                                 \
    if (try_status)                                                                                          \
      return try_status;                                                                                     \
  } while (0)

/* Growing bytes, with a NUL after them once anything was added. */
struct text {
  char *data;
  size_t size, capacity;
};

void text_append(struct text *text, const void *bytes, size_t size);
PRINTF(2) void text_printf(struct text *text, const char *format, ...);
void text_json(struct text *text, const char *string);
void text_hex(struct text *text, const void *bytes, size_t size);
/* Append from `offset` to the end of a file. */
bool text_read(struct text *text, int fd, size_t offset);
void text_free(struct text *text);

/* The latest failure. `located` says that the message already starts with a place in the user's code. */
extern struct failure {
  struct text message;
  bool located;
  const char *file;
  int line;
} failure;

PRINTF(4) void record_failure(const char *file, int line, bool located, const char *format, ...);
#define fail(number, ...) (record_failure(__FILE__, __LINE__, false, __VA_ARGS__), (number))
#define fail_located(number, ...) (record_failure(__FILE__, __LINE__, true, __VA_ARGS__), (number))

enum verbosity { ERRORS = 1, WARNINGS, INFORMATION };
PRINTF(2) void say(enum verbosity level, const char *format, ...);

/* These end the program if the host has no memory left. `allocate` zeroes. */
void *allocate(size_t count, size_t size);
void *reallocate(void *memory, size_t count, size_t size);
PRINTF(1) char *formatted(const char *format, ...);

struct hash {
  char hex[33];
};
struct hash hash_of(const void *bytes, size_t size);

/* A quick digest, with one more word in it. */
static inline uint64_t mixed(uint64_t digest, uint64_t word) {
  digest = (digest ^ word) * 0x9e3779b97f4a7c15u;
  return digest ^ digest >> 32;
}

bool write_all(int fd, const void *bytes, size_t size);
/* Move a descriptor clear of the standard streams, which the program may have closed. */
int private_descriptor(int fd);
double now(void);

enum { MAX_LANES = 16 };
/* Call `work` for each lane at once, and return the first failure. */
int in_parallel(int lanes, int (*work)(void *job, int lane, int lanes), void *job);

static inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
