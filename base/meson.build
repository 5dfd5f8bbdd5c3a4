base_dep = declare_dependency(
  link_with: static_library('base',
    'base32.c', 'io.c', 'log.c', 'map.c', 'parallel.c', 'ranges.c', 'text.c', 'wait_group.c',
    include_directories: top),
  include_directories: top,
  dependencies: threads)
