# What a tool writes under these names stays out of the project, needs no question, and is kept for its next run.
# A pattern matches the end of a path, and `*` matches within one name.
caches:
  - __pycache__
  - "*.pyc"
  - .pytest_cache
  - .ruff_cache
  - .mypy_cache
  - .pytype
  - .hypothesis
  - .tox
  - .nox
  - .coverage
  - .coverage.*
  - node_modules/.cache
  - node_modules/.tmp
  - node_modules/.vite
  - node_modules/.vite-temp
  - node_modules/.vitest
  - "*.config.*.timestamp-*"
  - "*.tsbuildinfo"
  - .eslintcache
  - .stylelintcache
  - .nyc_output
  - .parcel-cache
  - .sass-cache
  - .phpunit.result.cache
  - .zig-cache

# People also keep their own files under these names. So each counts only where git ignores it and tracks nothing
# in it, or where it holds a CACHEDIR.TAG.
output:
  - target
  - build
  - _build
  - dist
  - coverage
  - htmlcov
  - .cache
  - .gradle
  - .turbo
  - .next
  - .nuxt
  - .svelte-kit
  - "*.egg-info"
  - "*.o"
  - "*.d"
  - "*.class"

# Where writes cannot be held, each variable sends a program to the kept folder, unless it may write `instead_of`.
variables:
  - {name: CARGO_TARGET_DIR, value: "{kept}/cargo-target", instead_of: target}
  - {name: COVERAGE_FILE, value: "{kept}/coverage", instead_of: .coverage}
  - {name: HYPOTHESIS_STORAGE_DIRECTORY, value: "{kept}/hypothesis", instead_of: .hypothesis}
  - {name: MYPY_CACHE_DIR, value: "{kept}/mypy", instead_of: .mypy_cache}
  - {name: PYTEST_ADDOPTS, value: '-o "cache_dir={kept}/pytest"', instead_of: .pytest_cache}
  - {name: RUFF_CACHE_DIR, value: "{kept}/ruff", instead_of: .ruff_cache}
  - {name: TOX_WORK_DIR, value: "{kept}/tox", instead_of: .tox}
