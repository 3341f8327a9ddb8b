/* On disk an entry is three blobs: its key, its contents, and the hash of the contents. */
#include "cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "python.h"
#include "settings.h"

enum { ABSENT_SIZE = -1, SECONDS_BETWEEN_TOUCHES = 3600 };

static int lock = -1;

struct cache {
  const char *folder;
  bool frozen, warns;
  struct text checked_toolchain; /* the same for most entries, so checked once */
};

static struct cache *session_cache(void) {
  static struct cache cache = {.warns = true};
  cache.folder = settings.cache_dir;
  cache.frozen = settings.frozen;
  return &cache;
}

/* Entries are code that will run, so only this user and root may have been able to write them. */
static bool is_private(const struct stat *status) {
  return (status->st_uid == geteuid() || status->st_uid == 0) && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static void warn_once(const struct cache *cache, const char *problem) {
  static bool warned;
  if (!cache->warns)
    return;
  if (!warned && !cache->frozen)
    say(WARNINGS,
        "nomp: warning: kernels are not being cached in %s: %s\nhelp: set NOMP_CACHE_DIR to a "
        "folder that you alone can write",
        cache->folder, problem);
  warned = true;
}

static bool folder_is_private(const struct cache *cache) {
  struct stat status;
  if (stat(cache->folder, &status) || is_private(&status))
    return true;
  warn_once(cache, "another user can write there");
  return false;
}

bool cache_is_private(void) { return folder_is_private(session_cache()); }

static bool make_folder(const struct cache *cache) {
  char *path = formatted("%s/", cache->folder);
  if (access(path, F_OK))
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
      *slash = '\0';
      mkdir(path, 0700);
    }
  free(path);
  return folder_is_private(cache);
}

static enum lookup read_file(const struct cache *cache, const char *name, struct text *contents) {
  if (!folder_is_private(cache))
    return ABSENT;
  char *path = formatted("%s/%s", cache->folder, name);
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  free(path);
  if (fd < 0)
    return ABSENT;
  struct stat status;
  bool usable =
      !fstat(fd, &status) && S_ISREG(status.st_mode) && is_private(&status) && text_read(contents, fd, 0);
  /* The cache is trimmed by age, so record the use. */
  if (usable && !cache->frozen && time(NULL) - status.st_mtime > SECONDS_BETWEEN_TOUCHES)
    futimens(fd, NULL);
  close(fd);
  return usable ? FOUND : UNUSABLE;
}

static bool write_file(const struct cache *cache, const char *name, const void *bytes, size_t size) {
  if (cache->frozen || !make_folder(cache))
    return false;
  struct rlimit limit; /* writing past it would kill the program */
  if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur) {
    warn_once(cache, strerror(EFBIG));
    return false;
  }
  char *path = formatted("%s/%s", cache->folder, name), *draft = formatted("%s.XXXXXX", path);
  int fd = private_descriptor(mkostemp(draft, O_CLOEXEC));
  bool written = fd >= 0 && write_all(fd, bytes, size);
  written = fd >= 0 && !close(fd) && written && !rename(draft, path);
  if (!written) {
    warn_once(cache, strerror(errno));
    unlink(draft);
  }
  free(path);
  free(draft);
  return written;
}

/* How many names in a folder match `pattern`, which points at the last slash of `path`. */
static int64_t count_matches(const char *path, const char *pattern) {
  char *folder = formatted("%.*s/", (int)(pattern - path), path);
  DIR *listing = opendir(folder);
  free(folder);
  int64_t count = 0;
  for (struct dirent *entry; listing && (entry = readdir(listing));)
    count += !fnmatch(pattern + 1, entry->d_name, 0);
  if (listing)
    closedir(listing);
  return count;
}

static bool are_unchanged(struct reader files) {
  while (bytes_left(files) && !files.broken) {
    const char *path = read_blob(&files).at;
    int64_t size = read_word(&files), modified = read_word(&files);
    bool may_be_absent = read_word(&files);
    struct stat status;
    const char *pattern = strrchr(path, '/');
    if (pattern && pattern[1] == '*') {
      if (size != count_matches(path, pattern))
        return false;
      continue;
    }
    if (stat(path, &status) ? size != ABSENT_SIZE && !may_be_absent
                            : size != status.st_size ||
                                  modified != status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec)
      return false;
  }
  return !files.broken;
}

static bool is_equal(struct reader blob, const void *bytes, size_t size) {
  return bytes_left(blob) == size && (!size || !memcmp(blob.at, bytes, size));
}

static bool is_fresh(struct cache *cache, struct reader entry) {
  struct reader toolchain = read_blob(&entry);
  if (!is_equal(toolchain, cache->checked_toolchain.data, cache->checked_toolchain.size)) {
    if (!are_unchanged(toolchain))
      return false;
    cache->checked_toolchain.size = 0;
    text_append(&cache->checked_toolchain, toolchain.at, bytes_left(toolchain));
  }
  return are_unchanged(read_blob(&entry));
}

static enum lookup read_entry(struct cache *cache, const char *name, const struct text *key,
                              struct text *entry) {
  struct text file = {0};
  enum lookup outcome = read_file(cache, name, &file);
  if (outcome == FOUND) {
    struct reader reader = {file.data, file.data + file.size, false};
    struct reader stored_key = read_blob(&reader), contents = read_blob(&reader);
    struct hash hash = hash_of(contents.at, bytes_left(contents));
    if (is_equal(stored_key, key->data, key->size) && is_equal(read_blob(&reader), hash.hex, sizeof hash) &&
        (cache->frozen || is_fresh(cache, contents)))
      text_append(entry, contents.at, bytes_left(contents));
    else
      outcome = UNUSABLE;
  }
  text_free(&file);
  return outcome;
}

static bool write_entry(const struct cache *cache, const char *name, const struct text *key,
                        const struct text *entry) {
  struct text file = {0};
  struct hash hash = hash_of(entry->data, entry->size);
  append_blob(&file, key->data, key->size);
  append_blob(&file, entry->data, entry->size);
  append_blob(&file, hash.hex, sizeof hash);
  bool written = write_file(cache, name, file.data, file.size);
  text_free(&file);
  return written;
}

enum lookup cache_read(const char *name, const struct text *key, struct text *entry) {
  return read_entry(session_cache(), name, key, entry);
}

void cache_write(const char *name, const struct text *key, const struct text *entry) {
  write_entry(session_cache(), name, key, entry);
}

struct reader entry_plan(const struct text *entry) {
  struct reader reader = {entry->data, entry->data + entry->size, false};
  read_blob(&reader);
  read_blob(&reader);
  return reader;
}

char *cache_file_holding(const char *owner, const void *bytes, size_t size) {
  const struct cache *cache = session_cache();
  char *name = formatted("%s.%s.so", owner, hash_of(bytes, size).hex);
  struct text file = {0};
  bool ready =
      (read_file(cache, name, &file) == FOUND && file.size == size && !memcmp(file.data, bytes, size)) ||
      write_file(cache, name, bytes, size);
  char *path = ready ? formatted("%s/%s", cache->folder, name) : NULL;
  text_free(&file);
  free(name);
  return path;
}

static int open_lock(const struct cache *cache, const char *owner) {
  if (!make_folder(cache))
    return -1;
  char *path = formatted("%s/%s.lock", cache->folder, owner);
  int fd = private_descriptor(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  free(path);
  return fd;
}

void cache_lock(const char *owner) {
  if (lock >= 0)
    return;
  lock = open_lock(session_cache(), owner);
  while (lock >= 0 && flock(lock, LOCK_EX) && errno == EINTR)
    continue;
}

void cache_unlock(void) {
  if (lock < 0)
    return;
  flock(lock, LOCK_UN);
  close(lock);
  lock = -1;
}

const char *nomp_build(void) { return NOMP_BUILD; }

static struct text text_on(const char *bytes, size_t size) { return (struct text){(char *)bytes, size, 0}; }

char *nomp_cache_read(const char *folder, bool frozen, const char *name, const char *key, size_t *size) {
  struct cache cache = {.folder = folder, .frozen = frozen};
  struct text whole_key = text_on(key, strlen(key)), entry = {0};
  if (read_entry(&cache, name, &whole_key, &entry) == FOUND) {
    struct reader plan = entry_plan(&entry);
    *size = bytes_left(plan);
    memmove(entry.data, plan.at, *size);
  }
  text_free(&cache.checked_toolchain);
  return entry.data;
}

bool nomp_cache_write(const char *folder, const char *name, const char *key, char *entry, size_t size) {
  struct text whole_key = text_on(key, strlen(key)), contents = text_on(entry, size);
  return write_entry(&(struct cache){.folder = folder}, name, &whole_key, &contents);
}

int nomp_cache_open_lock(const char *folder, const char *owner) {
  return open_lock(&(struct cache){.folder = folder}, owner);
}
