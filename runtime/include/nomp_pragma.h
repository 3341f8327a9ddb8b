/* What nomp-cc turns pragmas into. Programs do not call these themselves; nomp.h is the public API.
   On failure each prints `file:line` and the cause, and exits with status 1.

   nomp-cc pastes the declarations into preprocessed text, so they use no macros and no other header.
   Their padding is spelled out, so that `-fpack-struct` changes nothing. */

/* `kernel` is the serialised IR in pieces, ended by a null pointer. `digest` is its SHA-256. */
struct nomp_site {
  const char *file;
  int line, : 32;
  unsigned long long digest[4];
  const char *const *kernel;
};

void nomp_pragma_init(const char *file, int line, int argc, const char *const *argv);

/* Elements [start, end) of `size` bytes each, counted from `base`. `direction` is 1 for alloc, 2 for to,
   4 for from and 8 for free. A `size` of 0 means the whole mapping that `base` resolves to. */
void nomp_pragma_update(const char *file, int line, const char *label, const volatile void *base,
                        long long start, long long end, unsigned long long size, int direction);

/* One pointer for each parameter: an array's own, or the address of anything else. */
void nomp_pragma_launch(const struct nomp_site *site, const volatile void *const *arguments);

/* Up to 8 bytes as the next kernel should see them, or 0 if there is no memory there. `holder` is the size of
   the smallest array element, or target of a pointer, that they are part of, or 0. */
unsigned long nomp_pragma_load(const volatile void *address, unsigned long size, unsigned long holder);

/* An automatic variable, whose mappings end with it. */
struct nomp_scope {
  const volatile void *variable;
  unsigned long size;
};
void nomp_pragma_scope_end(const struct nomp_scope *scope);
/* The same for the address of a block that is freed. */
void nomp_pragma_release(unsigned long block);

void nomp_pragma_sync(const char *file, int line);
void nomp_pragma_finalize(const char *file, int line);
