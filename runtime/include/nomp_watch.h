/* What nomp-cc adds to the host code in and under a `region`, and around OpenMP's loops, so that arrays can
   stay on the device between kernels. The rules of nomp_pragma.h hold here too.

   Such code is watched: it announces each access to memory, and pauses around code that does not. */

enum nomp_watching { nomp_in_region = 1, nomp_keeps = 2 };
enum nomp_access { nomp_reads, nomp_writes, nomp_frees };

/* How many threads must announce their accesses, and how many are in a region. */
extern int nomp_watchers, nomp_open_regions;

/* Each returns the thread's modes, for `nomp_watch_end`, a `cleanup` function, to put back. Resuming keeps
   arrays only in a region. A pause brings them back, unless its `callee` is a registered, watched function. */
int nomp_watch_begin(int modes);
int nomp_watch_resume(void);
int nomp_watch_pause(void (*callee)(void));
void nomp_watch_end(const int *before);
void nomp_watch_register(void (*function)(void));

/* Before the host uses these bytes, and before it passes a pointer to the C library. */
void nomp_watch_touch(unsigned long address, unsigned long size, int writes);
void nomp_watch_pass(unsigned long pointer, int access);
/* Before it reads a pointer that the source may not have: whether there is memory at this address. */
int nomp_watch_has_pointer(unsigned long address);
/* After each argument of a call, if another may have launched kernels. */
struct nomp_passed {
  unsigned long pointer;
  long access;
};
void nomp_watch_pass_all(const struct nomp_passed *passed, unsigned long count);
/* Before `vprintf` or its kin follow the pointers in the list. */
void nomp_watch_format(const char *format, __builtin_va_list list);

/* Of the stack, only variables that are announced, with their ends, are kept. No smaller object ever is. */
enum { nomp_least_kept = 128 };
int nomp_watch_local(struct nomp_scope *local, unsigned long address, unsigned long size);
void nomp_watch_local_end(const struct nomp_scope *local);

/* As `nomp_directive_launch` in a region. Outside one, a loop that `nomp_may_stay` does so. `work` is the
   size of a loop that nomp found, in nodes of its syntax tree, and else 0. */
int nomp_watch_launch(const struct nomp_site *site, const volatile void *const *arguments,
                      const unsigned long long *sizes, int launching, double work);
/* The same for a time loop that has kernels of its own inside, which the caller launches if this returns 0. */
int nomp_watch_whole_loop(const struct nomp_site *site, const volatile void *const *arguments,
                          const unsigned long long *sizes, double trips);
/* As `nomp_directive_launch`, for a plain OpenMP loop. The host takes it back if it does not pay on a GPU. */
int nomp_watch_loop(const struct nomp_site *site, const volatile void *const *arguments,
                    const unsigned long long *sizes, int launching, double work);
