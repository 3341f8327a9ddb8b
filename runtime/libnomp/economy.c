#include "economy.h"

#include <pthread.h>

/* In nanoseconds. */
static const double PER_NODE = 0.15, PER_BYTE = 0.1, PER_TOUCH = 6, PER_TRANSFER = 6e3, PER_LAUNCH = 6e3;
/* Rows are found and bound one by one, and their pack is fresh memory on the host too. */
static const double PER_ROW = 1e3, PER_PACKED_BYTE = 1;
static const double MOST_DEBT = 10e6, LEAST_PATIENCE = 400e3;
/* A loop that has gone back to the host gets another try whenever that adds this little to its time. */
static const double RETRY_SHARE = 0.02;
enum { ACCOUNTS = 509, NEIGHBOURS = 8, TAKEOVERS_PER_TRIAL = 16 };

/* `debt` is the time that a kernel has lost. Where too many kernels want one slot, some start afresh in turn. */
struct account {
  const struct nomp_site *site;
  double debt;
  unsigned takeovers;
};

/* Transfers are charged to the kernel that ran last. The host takes over from the last long one. */
static __thread struct account *accounts, *latest, *latest_long;
static __thread double idle_time;
static pthread_key_t owner;

static void make_owner(void) { pthread_key_create(&owner, free); }

static struct account *account_of(const struct nomp_site *site) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!accounts) {
    pthread_once(&once, make_owner);
    pthread_setspecific(owner, accounts = allocate(ACCOUNTS + NEIGHBOURS, sizeof *accounts));
  }
  struct account *first = &accounts[(uintptr_t)site / 8 % ACCOUNTS], *account = first;
  while (account->site && account->site != site && account < first + NEIGHBOURS)
    account++;
  if (account->site != site)
    *account = (struct account){.site = site};
  return account;
}

size_t small_transfers_worth(size_t bytes) { return MAX((size_t)((double)bytes * PER_BYTE / PER_TRANSFER), (size_t)8); }

bool has_been_wasteful(const struct nomp_site *site, double work) {
  struct account *account = account_of(site);
  if (account->debt <= MOST_DEBT)
    return false;
  account->debt -= RETRY_SHARE * PER_NODE * work;
  return true;
}

bool outweighs_launch(double work) { return PER_NODE * work > PER_LAUNCH; }

void count_launch(const struct nomp_site *site, double work, bool is_short) {
  latest = account_of(site);
  latest->debt = MAX(latest->debt + PER_LAUNCH - PER_NODE * work, -100 * MOST_DEBT);
  latest_long = is_short ? latest_long : latest;
  idle_time = is_short ? idle_time + PER_LAUNCH : 0;
}

void count_transfer(size_t bytes) {
  if (latest)
    latest->debt += PER_TRANSFER + PER_BYTE * (double)bytes;
}

void count_survey(const struct nomp_site *site, size_t rows) {
  latest = account_of(site);
  latest->debt += PER_ROW * (double)rows;
}

void count_packing(size_t bytes) { latest->debt += PER_PACKED_BYTE * (double)bytes; }

void count_touch(void) { idle_time += PER_TOUCH; }

/* Where the host has taken over twice before, nomp mostly expects it to again. */
bool is_idle(size_t kept_bytes) {
  bool is_expected = latest_long && latest_long->takeovers % TAKEOVERS_PER_TRIAL > 1;
  return kept_bytes && idle_time > (is_expected ? 4 * PER_LAUNCH : LEAST_PATIENCE + PER_BYTE * (double)kept_bytes);
}

void count_takeover(void) {
  if (latest_long)
    latest_long->takeovers++;
}
