/* The run's settings, from flags and the environment, and where nomp is installed. */
#pragma once

#include "support.h"

/* Paths are absolute, so that a later `chdir` changes nothing. What is not set is NULL or -1. */
extern struct settings {
  char *backend;
  int platform, device, verbose, profile, check, frozen, fuse;
  int threads, local_rank;
  char *directory, *cache_dir, *profile_json, *trace, *tuning_file, *capture_dir;
  char *install_dir, *scripts_dir, *annotations_script, *domain_path;
} settings;

int settings_read(int argc, const char *const *argv);
void settings_free(void);
/* The search paths as JSON. Only a kernel with annotations depends on where scripts are. */
void settings_describe(struct text *json, bool annotated);

/* PoCL offers no device unless it can write its cache, which is in the home folder by default. */
void provide_pocl_cache(void);

/* Both return a string to free. */
char *installed_python(void);
char *installed_packages(void);
/* False for a copy of this library, and where that Python is gone. */
bool python_is_installed(void);
